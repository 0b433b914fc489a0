import threading

import numpy as np

from steepest.data.block import Block
from steepest.data.source import MemorySource


def test_work_on_the_pool_may_use_sources_of_its_own():
    blocks = [Block(50, np.zeros((50, 2))) for _ in range(4)]
    thinned, found = MemorySource(blocks).map(lambda block: MemorySource([block]).sample(10)), []
    asking = threading.Thread(target=lambda: found.append(thinned.shape.rows), daemon=True)
    asking.start()
    asking.join(30)
    assert found == [40]

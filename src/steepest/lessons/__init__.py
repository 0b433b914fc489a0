"""`steepest learn`: pages whose pictures can be steered. Every run is made here, and the page only plays it back."""

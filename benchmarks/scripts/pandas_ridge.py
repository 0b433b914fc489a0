"""Get, clean, train and test with pandas and scikit-learn: pandas_ridge.py TABLE LABEL [search]."""

import json
import sys

import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

if __name__ == "__main__":
    path, label, *search = sys.argv[1:]
    table = pd.read_csv(path, engine="pyarrow")
    labels = table.pop(label)
    numbers, words = list(table.select_dtypes("number")), list(table.select_dtypes(exclude="number"))
    cleaning = make_column_transformer(
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), numbers),
        (OneHotEncoder(handle_unknown="ignore"), words),
    )
    model = make_pipeline(cleaning, Ridge())
    if search:
        model = GridSearchCV(model, {"ridge__alpha": [0.001, 0.01, 0.1, 1, 10, 100, 1000]})
    train, test, train_labels, test_labels = train_test_split(table, labels, test_size=0.2, random_state=0)
    predictions = model.fit(train, train_labels).predict(test)
    print(json.dumps({"test": {"rmse": root_mean_squared_error(test_labels, predictions)}}))

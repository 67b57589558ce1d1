"""The scikit-learn estimators: thin shells around resolve, open and fit."""

"""Picks beta with scikit-learn, for a bench with a shorter fibre and more noise."""

from sklearn.model_selection import GridSearchCV

from luxloop.host import Bench, DelayReservoir, ReservoirClassifier, load_dataset

train, test = load_dataset("vowels")
model = ReservoirClassifier(
    DelayReservoir(layers=1, nodes=100), bench=Bench(delay=4e-6, noise=0.01)
)
search = GridSearchCV(model, {"reservoir__beta": [0.05, 0.2, 0.6]}, cv=3).fit(train.x, train.y)
print(f"{search.best_params_}: test error {1 - search.score(test.x, test.y):.1%}")

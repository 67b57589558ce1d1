import pytest

from luxloop.host import DelayReservoir, ReservoirClassifier, load_dataset


@pytest.fixture(scope="session")
def words(fsdd):
    """Takes 0 to 9 of two speakers."""
    return load_dataset("digits-200")[0]


@pytest.fixture(scope="session")
def model(words):
    return ReservoirClassifier(DelayReservoir(1, 200, masks="spectral")).fit(words.x, words.y)


@pytest.fixture(scope="session")
def model_file(model, tmp_path_factory):
    model.save(path := tmp_path_factory.mktemp("model") / "words.npz")
    return path


@pytest.fixture(scope="session")
def new_takes(fsdd):
    return sorted(
        path for who in ("jackson", "nicolas") for path in fsdd.glob(f"?_{who}_1[0-4].wav")
    )

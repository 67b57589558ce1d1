import numpy as np
import pytest
import soundfile


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Laid out as TI-46 is, in a folder whose name is markup and a formula. A word is a pitch."""
    root = tmp_path_factory.mktemp("corpus") / "=1+1 <img src=x>"
    random, time = np.random.default_rng(0), np.arange(1250) / 12_500
    sessions = {"train": ["e"] * 10, "test": [1 + take // 2 for take in range(11)]}
    for part, names in sessions.items():
        for speaker in ("f1", "f2", "m1"):
            (folder := root / "ti20" / part / speaker).mkdir(parents=True)
            for word in range(2):
                for take, session in enumerate(names):
                    pitch = (500 + 150 * word) * random.uniform(0.85, 1.15)
                    sound = 0.1 * np.sin(2 * np.pi * pitch * time) * np.hanning(len(time))
                    name = f"0{word}{speaker}s{session}t{take if part == 'train' else take % 2}.wav"
                    soundfile.write(folder / name, sound, 12_500, format="NIST")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LUXLOOP_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield root

"""pyctcdecode's own beam search. The timeouts only turn a hang into a failure."""

import math
import multiprocessing
import subprocess
import sys

import frbm
import numpy as np
import pytest
from frbm.decoders import Pyctcdecode
from pyctcdecode import Alphabet, BeamSearchDecoderCTC
from pytest import approx

LABELS = ["", " ", *"abcdefghijklmnopqrstuvwxyz"]


def heard(text: str, meant: str | None = None) -> np.ndarray:
    """Log probabilities of frames that say `text`, with `meant` a close second where it differs."""
    frames = np.full((2 * len(text), len(LABELS)), 1e-6)
    frames[1::2, 0] = 1
    for at, (likeliest, second) in enumerate(zip(text, meant or text, strict=True)):
        frames[2 * at, LABELS.index(likeliest)] += 0.6
        frames[2 * at, LABELS.index(second)] += 0.4
    return np.log(frames)


def decoder_of(model: frbm.Model | None, **keywords: float) -> BeamSearchDecoderCTC:
    return BeamSearchDecoderCTC(Alphabet.build_alphabet(LABELS), model and Pyctcdecode(model, **keywords))


def test_the_model_corrects_what_was_heard(model: frbm.Model, fitted: frbm.Model) -> None:
    # The first has only known words, so it takes the context to mend it.
    for wrong in ["the sat cat", "thy cat sad"]:
        logits = heard(wrong, "the cat sat")
        assert decoder_of(None).decode(logits) == wrong
        assert decoder_of(model).decode(logits) == decoder_of(fitted).decode(logits) == "the cat sat"


def test_labels_in_capitals_meet_a_lower_case_model(fitted: frbm.Model) -> None:
    capitals = Alphabet.build_alphabet([label.upper() for label in LABELS])
    decoder = BeamSearchDecoderCTC(capitals, Pyctcdecode(fitted))
    assert decoder.decode(heard("thy cat sad", "the cat sat")) == "THE CAT SAT"


@pytest.mark.parametrize("text", ["the cat sat", "the cat sat ", "the cat s"])
def test_a_beam_gains_the_sentences_weighted_score(text: str, fitted: frbm.Model) -> None:
    decoder = decoder_of(fitted, alpha=0.7, beta=2.0)
    for alpha, is_sentence in [(0.7, True), (0.2, False)]:
        if not is_sentence:
            decoder.reset_params(alpha=alpha, lm_score_boundary=False)
        found, _, _, acoustic, total = decoder.decode_beams(heard(text))[0]
        ln_probability = math.log(10) * fitted.score(text, bos=is_sentence, eos=is_sentence)
        assert found == text.strip()
        assert total - acoustic == approx(alpha * ln_probability + 3 * 2.0)


def test_an_unknown_word_is_charged_once(model: frbm.Model) -> None:
    by_class = frbm.Model(model.path, unknown="class")
    for each, offset in [(model, 0), (by_class, -10)]:
        scorer = Pyctcdecode(each, alpha=1 / math.log(10), beta=0)
        assert scorer.score(each.start(), "zebra")[0] == approx(each.score("zebra", eos=False) + offset)
        assert [scorer.score_partial_token(start) for start in ["mar", "zeb"]] == [0, -10]


@pytest.mark.forks
def test_batches_run_in_forked_workers(model: frbm.Model, fitted: frbm.Model, mixed: frbm.Model) -> None:
    batch = [heard("the sat cat", "the cat sat"), heard("a dog slept")] * 2
    for each in [model, fitted, mixed]:
        decoder = decoder_of(each)
        # This starts the parent's threads, which the workers then lack.
        expected = decoder.decode_beams_batch(None, batch)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map = lambda work, items, pool=pool: pool.map_async(work, items).get(timeout=60)
            assert decoder.decode_beams_batch(pool, batch) == expected
            assert decoder.decode_batch(pool, batch) == ["the cat sat", "a dog slept"] * 2


def test_a_character_model_is_refused() -> None:
    with pytest.raises(ValueError, match="word model"):
        Pyctcdecode(frbm.train(["abc abc"] * 50, model="char-rbm", hidden=4, epochs=1))


def test_pyctcdecode_is_imported_only_on_demand() -> None:
    program = "import sys; from frbm import *; import frbm; assert 'pyctcdecode' not in sys.modules; "
    subprocess.run([sys.executable, "-c", program + "frbm.decoders.Pyctcdecode"], check=True, timeout=60)

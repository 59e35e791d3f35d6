"""Under `--init`, validation and calibration count no photo that the start trained on."""

import pytest

import keras_vscap


@pytest.mark.parametrize("unseen", [0, 24])
def test_the_starts_training_photos_are_left_out(run, pictures, tmp_path, caplog, unseen):
    rows = [f"train{n}.png,A red ball {n},{'val' if n < 30 else 'train'}" for n in range(34)]
    rows += [f"val{n}.png,A red ball {n},val" for n in range(unseen)]
    (tmp_path / "captions.csv").write_text("\n".join(["image,caption,split", *rows]))
    keras_vscap.prepare(tmp_path / "captions.csv", pictures / "photos", tmp_path / "data", backbone=run)
    logs = keras_vscap.train(tmp_path / "data", tmp_path / "run", init=run, epochs=1)
    assert "trained on 30 of the validation photos" in caplog.text and ("val_CIDEr" in logs) == bool(unseen)
    assert unseen or keras_vscap.load_model(tmp_path / "run").calibration.level is None

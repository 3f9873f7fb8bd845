import numpy as np
import pytest

from fixtures.clustering_data import write_digit_images
from foxing import InputError, Sample
from foxing_eval.baselines.visual_words import RgSift
from foxing_eval.harness.data import open_data
from foxing_eval.harness.features import compute_feature_matrix


def test_rgsift_separates_hues_of_equal_brightness():
    rng = np.random.default_rng(0)
    samples = []
    for index in range(8):
        spots = np.kron(rng.random((12, 12)) < 0.2, np.ones((8, 8))) > 0
        image = np.where(spots[..., None], [(150, 20, 20), (20, 150, 20)][index % 2], 200)
        samples.append(Sample(image.astype(np.uint8)))
    assert RgSift().compute_local_descriptors(samples[0].image).shape[1] == 384
    features = compute_feature_matrix(open_data(samples), "rgsift:words=20,side=96")
    assert np.allclose(features.sum(axis=1), 1)
    distances = np.abs(features[:, None] - features).sum(axis=2) + 9 * np.eye(8)
    assert (distances.argmin(axis=1) % 2 == np.arange(8) % 2).all()


def test_embeddings_require_an_unambiguous_name_match(tmp_path):
    write_digit_images(tmp_path / "d", 3)
    data = open_data(tmp_path / "d")
    expected = [[0, 0.5], [1, 1.5], [2, 2.5]]
    np.savez(tmp_path / "e.npz", ids=["0002", "d/0000.png", "0001.png"], features=np.take(expected, [2, 0, 1], 0))
    (tmp_path / "e.csv").write_text("File name;a;b\n0001.png;1;1,5\n0000.PNG;0;0,5\nC:\\d\\0002.png;2;2,5\n")
    for name in ("e.npz", "e.csv"):
        assert compute_feature_matrix(data, str(tmp_path / name)).tolist() == expected
    np.save(tmp_path / "e.npy", expected)
    (tmp_path / "short.csv").write_text("id,a\n0000,1\n0001,2\n")
    (tmp_path / "twice.csv").write_text("id,a\n0000,1\n0000,2\n")
    (tmp_path / "labelled.csv").write_text("id,a,label\n0000,1,0\n")
    causes = {
        "e.npy": "which image",
        "short.csv": "0002.png",
        "twice.csv": "several",
        "labelled.csv": "leak the ground truth",
    }
    (tmp_path / "target.csv").write_text("id,a,Target\n0000,1,0\n")
    (tmp_path / "thousands.csv").write_text('id,a\n0000,"1,200"\n0001,0.5\n')
    (tmp_path / "words.csv").write_text("id,a,note\n0000,1,torn\n")
    causes |= {"target.csv": "'target'", "thousands.csv": "line 2.*thousands", "words.csv": "'note' holds 'torn'"}
    for name, cause in (causes | {"none.npz": "No such"}).items():
        with pytest.raises(InputError, match=cause):
            compute_feature_matrix(data, str(tmp_path / name))


@pytest.mark.parametrize("descriptor", ["zernike", "bag_of_paths", lambda image: image.mean(axis=0)])
def test_feature_matrix_accepts_any_descriptor(tmp_path, descriptor):
    write_digit_images(tmp_path, 12)
    assert len(np.unique(compute_feature_matrix(open_data(tmp_path), descriptor), axis=0)) > 8

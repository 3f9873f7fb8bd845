import json
import shutil

import cv2
import numpy as np
import pytest

from fixtures.clustering_data import create_letter_page, write_digit_images
from foxing import InputError
from foxing.cli import main
from foxing_eval.harness.data import open_data
from foxing_eval.labelling.joins import find_joins
from foxing_eval.labelling.workspace import open_workspace


def get_labels(workspace):
    return {name: (label, confirmed) for name, label, confirmed in workspace.create_label_table()[1:]}


@pytest.mark.parametrize("seed", range(3))
def test_random_actions_preserve_constraints_and_can_be_undone(tmp_path, seed):
    write_digit_images(tmp_path / "d", 60)
    rng = np.random.default_rng(seed)
    confirmed = {}
    rejected = set()
    with open_workspace(tmp_path / "d", clusters=4) as workspace:
        history = [workspace.create_label_table()]
        for action in rng.choice(["move", "move", "new", "reject", "recluster", "recluster", "merge"], 50):
            item = int(rng.integers(60))
            (first, other) = rng.choice(workspace.layout.clusters, 2).tolist()
            if action in ("move", "new"):
                workspace.move_items([item], first if action == "move" else None)
                confirmed[item] = first if action == "move" else workspace.layout.clusters[item]
            elif action == "reject":
                workspace.reject_item(item, cluster := int(workspace.layout.clusters[item]))
                confirmed.pop(item, None)
                rejected.add((item, cluster))
                assert workspace.layout.clusters[item] != cluster
            elif action == "merge" and first != other:
                workspace.merge_clusters(first, other)
                confirmed = {item: other if cluster == first else cluster for item, cluster in confirmed.items()}
                rejected = {(item, other if cluster == first else cluster) for item, cluster in rejected}
            else:
                workspace.recluster_items()
                assert all(workspace.layout.clusters[item] != cluster for item, cluster in rejected)
            rejected = {(item, cluster) for item, cluster in rejected if workspace.layout.clusters[item] != cluster}
            assert {item: workspace.layout.clusters[item] for item in confirmed} == confirmed
            history.append(workspace.create_label_table())
    with open_workspace(tmp_path / "d") as workspace:
        while len(history) > 1:
            assert workspace.create_label_table() == history.pop()
            workspace.undo_action()
        with pytest.raises(InputError, match="nothing to undo"):
            workspace.undo_action()


def test_merge_survives_reclustering_and_split_keeps_name(tmp_path):
    write_digit_images(tmp_path / "d", classes=3)
    with open_workspace(tmp_path / "d", clusters=3) as workspace:
        workspace.recluster_items()
        workspace.rename_cluster(0, " a  name ")
        workspace.merge_clusters(0, 1)
        merged = get_labels(workspace)
        workspace.recluster_items()
        assert get_labels(workspace) == merged
        workspace.split_cluster(1, 2)
        assert [label for label, confirmed in get_labels(workspace).values() if confirmed] == ["a name"]
        assert len({label for label, _ in get_labels(workspace).values()}) == 3


def test_constraints_follow_image_content(tmp_path):
    write_digit_images(directory := tmp_path / "d", 40)
    with open_workspace(directory, clusters=3) as workspace:
        workspace.move_items([5, 6, 7], None)
        workspace.rename_cluster(3, "mine")
        with pytest.raises(InputError, match="open in another"), open_workspace(directory):
            pass
    (directory / "0005.png").rename(directory / "z.png")
    (directory / "0006.png").rename(tmp_path / "away.png")
    shutil.copy(directory / "0001.png", directory / "0007.png")
    with open_workspace(directory, features="zernike") as workspace:
        workspace.recluster_items()
        assert {name: label for name, (label, confirmed) in get_labels(workspace).items() if confirmed} == {
            "z.png": "mine"
        }
    (tmp_path / "away.png").rename(directory / "back.png")
    with open_workspace(directory) as workspace:
        assert get_labels(workspace)["back.png"] == ("mine", True)
    max((tmp_path / "d-clusters/steps").iterdir()).write_bytes(b"PK")
    with pytest.raises(InputError, match="resumes from the step before"), open_workspace(directory):
        pass


def test_failed_save_leaves_state_unchanged(tmp_path, monkeypatch):
    write_digit_images(tmp_path / "d", 20)
    with open_workspace(tmp_path / "d") as workspace:
        before = workspace.create_label_table()
        monkeypatch.setattr("os.fsync", lambda file: (_ for _ in ()).throw(OSError("the disk is full")))
        with pytest.raises(OSError, match="full"):
            workspace.move_items([0], None)
        assert workspace.create_label_table() == before


def test_exported_labels_are_read_back_as_metadata(tmp_path):
    write_digit_images(directory := tmp_path / "d", 20)
    with open_workspace(directory, clusters=1) as workspace:
        workspace.rename_cluster(0, 'é, "x"')
    command = ["cluster", str(directory), "--out"]
    assert main([*command, str(directory / "metadata.csv")]) == 0
    assert {entry["label"] for entry in open_data(directory).iter_labels()} == {'é, "x"'}
    assert main([*command, str(directory / "metadata.csv")]) == 2
    original = (directory / "metadata.csv").read_bytes()
    assert main([*command, str(directory / "metadata.csv"), "--overwrite", "--work", str(tmp_path / "mistyped")]) == 2
    assert (directory / "metadata.csv").read_bytes() == original
    assert main([*command, str(tmp_path / "l.json")]) == 0
    assert sum(row["confirmed"] for row in json.loads((tmp_path / "l.json").read_text())) == 1


def test_strokes_are_joined_and_cut(tmp_path):
    (tmp_path / "p").mkdir()
    cv2.imwrite(str(tmp_path / "p/page.png"), create_letter_page())

    def get_stroke_sizes():
        return sorted(
            (right - left, bottom - top) for _, left, top, right, bottom, *_ in workspace.create_label_table()[1:]
        )

    with open_workspace(tmp_path / "p", strokes=True) as workspace:
        assert np.bincount(workspace.layout.clusters).tolist() == [12, 12]
        first = get_stroke_sizes()
        assert [(entry.other, len(entry.pairs)) for entry in find_joins(workspace.collection, workspace.layout, 0)] == [
            (1, 12)
        ]
        workspace.join_strokes(0, 1)
        assert len(get_stroke_sizes()) == 12
        assert min(map(min, get_stroke_sizes())) > 40
    with open_workspace(tmp_path / "p", strokes=True) as workspace:
        workspace.cut_items(workspace.layout.items.tolist())
        assert len(get_stroke_sizes()) == 36
        workspace.undo_action()
        workspace.undo_action()
        assert get_stroke_sizes() == first

"""Generates the scenes that a recipe specifies: types, held-out classes, confounders and counterfactual pairs."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, tee
from typing import NamedTuple

import numpy as np
from pydantic import Field, model_validator

from foxing.core import ErrorCollector, InputError, Parameters, Sample, WorkError
from foxing.ontology import THING, TRUE, UNKNOWN, And, EvaluatedScene, Expression, Not, Or, Placeholder, to_piece_tree
from foxing.scenes.annotation import Instance
from foxing.scenes.layout import Arrangement, PlacementError
from foxing.scenes.loading import DomainReference, load_domain
from foxing.scenes.sprites import parse_colour

_MAX_ATTEMPTS = 2000  # per scene
# Validation needs three consecutive successes within this limit, so `_MAX_ATTEMPTS` is almost never reached.
_VALIDATION_ATTEMPTS = 60
_LAYOUT_ATTEMPTS = 4  # failed layouts of one set of pieces before another set is sampled
_SPLIT_ATTEMPTS = 16  # layouts that may hash to another split; four times as many for a pair
_MAX_EDITS = 40  # counterfactual edits tried per scene
_APPEARANCE_KEYS = {"sprite", "shape", "colour", "size", "ring", "rotation", "offset", "parts"}
_TOO_FEW_IMAGES = "it has too few distinct images to reserve some for `test`; add jitter or sprites"


class Confounder(Parameters):
    """A spurious cue that predicts a label in every split except `test`."""

    label: str
    """A class, or a class expression."""
    cue: str | None = None
    """A class expression that holds exactly when the label does. In `test` it is unconstrained."""
    background: str | None = None
    """Instead of `cue`: a background colour used only for scenes with the label, and never in `test`."""
    strength: float = Field(default=1.0, ge=0, le=1)
    """The fraction of scenes that follow the rule."""

    @model_validator(mode="after")
    def _validate_cue(self) -> "Confounder":
        if (self.cue is None) == (self.background is None):
            raise ValueError("give either cue or background")
        return self


@dataclass(frozen=True)
class SceneConstraints:
    """The `scenes` source's keys of the same names."""

    flip: tuple[str, ...]
    hold_out: tuple[str, ...]
    held_out_share: float
    confounder: Confounder | None


class _SampledScene(NamedTuple):
    filled: list[Placeholder]
    evaluated: EvaluatedScene
    arrangement: Arrangement


class _SceneRequest(NamedTuple):
    """The requirements for one scene."""

    goal: Expression
    testing: bool | None
    """Whether it is for the `test` split; None if there is no such split."""
    confounder: Confounder | None
    flip: str | None


class TypeAssignment(NamedTuple):
    """A scene type, and the split that it is restricted to, if any."""

    kind: str | None
    split: str | None
    held_out: bool


class SceneGenerator:
    """Generates annotated scenes.

    Args:
        reference: The domain, its scene types and any other class expressions in use.
        size: Image width and height in pixels. A missing side follows the scene's aspect ratio.
        constraints: The labels to flip, the held-out classes and the confounder.
    """

    def __init__(
        self, reference: DomainReference, size: tuple[int | None, int | None], constraints: SceneConstraints
    ) -> None:
        self.reference = reference
        self.loaded = load_domain(reference)
        self.constraints = constraints
        width, height = size
        scene_width, scene_height = self.loaded.domain.spec.scene.size
        scale = width / scene_width if width else height / scene_height if height else 1
        self._size = width or max(1, round(scene_width * scale)), height or max(1, round(scene_height * scale))
        self._held_out = Or(tuple(self.loaded.goals[text] for text in constraints.hold_out))
        self._last_failure = ""
        """Why the last attempt failed."""

    def is_admissible(self, sample: Sample) -> bool:
        """Return whether `sample`, after degradation, is still outside the held-out classes."""
        annotator = self.loaded.annotator
        return (
            annotator.evaluate_instances(annotator.find_visible_instances(sample)).evaluate_expression(self._held_out)
            != TRUE
        )

    def generate_scene(
        self, scene_type: str | None, testing: bool | None, counterfactual: bool, rng: np.random.Generator
    ) -> Sample:
        """Generate one annotated scene.

        Args:
            scene_type: The name of the type, or None for any scene.
            testing: Whether the scene is for the `test` split; None if there is no such split.
            counterfactual: Return the edited scene of the pair instead of the original.
            rng: The random generator. Both scenes of a pair consume the same random numbers.
        """
        engine = self.loaded.get_layout_engine(self._size)
        constraints = self.constraints
        confounder = self.constraints.confounder
        background_uniform, hold_out_uniform, confounder_uniform, flip_uniform = rng.random(4).tolist()
        goal = self._build_goal(scene_type, bool(testing) and hold_out_uniform < constraints.held_out_share)
        confounder = confounder if confounder and not testing and confounder_uniform < confounder.strength else None
        flips = self._find_flippable_labels(goal, testing)
        flip = flips[int(flip_uniform * len(flips))] if flips else None
        if not (pair := self._sample_scenes(_SceneRequest(goal, testing, confounder, flip), _MAX_ATTEMPTS, rng)):
            raise WorkError(f"no scene of {goal} was found in {_MAX_ATTEMPTS} attempts: {self._last_failure}")
        background = engine.backgrounds[int(background_uniform * len(engine.backgrounds))]
        if (
            confounder
            and confounder.background
            and pair[0].evaluated.evaluate_expression(self.loaded.goals[confounder.label]) == TRUE
        ):
            background = parse_colour(confounder.background)
        filled, evaluated, scene = pair[counterfactual]
        pixels = scene.canvas.visible_pixels.tolist()
        instances = [Instance(filled[0].piece, -1, 0, 1.0)]
        for placeholder, (piece, parent) in zip(filled[1:], to_piece_tree(filled)[1:], strict=True):
            pose = scene.poses[placeholder]
            instances.append(
                Instance(piece, parent, pose.number, pixels[pose.number] / engine.get_area(placeholder, pose))
            )
        labels = {name: value for name, value in (("type", scene_type), ("flipped", flip)) if value}
        sample = Sample(engine.render_image(scene, background), labels=labels, relabel=self.reference)
        mask = scene.canvas.instances.astype(np.uint8) if scene.last_number < 256 else scene.canvas.instances
        frame = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * self._size
        return self.loaded.annotator.annotate_sample(sample, mask, instances, frame, evaluated)

    def validate_constraints(self) -> tuple[list[TypeAssignment], list[str]]:
        """Check that every piece and type can be generated. Return each type's split assignment, and warnings."""
        errors = ErrorCollector()
        assignments = list[TypeAssignment]()
        notes = list[str]()
        rng = np.random.default_rng(0)
        with errors.catch_errors():
            self.loaded.get_layout_engine(self._size)
        with errors.catch_errors("confounder.background: "):
            parse_colour((self.constraints.confounder and self.constraints.confounder.background) or "white")
        if not self._is_satisfiable(THING):
            errors.add_error(f"every scene contradicts the ontology, for example in `{self._find_violated_axiom(rng)}`")
        errors.raise_errors()
        notes += [*self._validate_pieces(errors, rng), *self._iter_identical_piece_notes()]
        errors.raise_errors()
        scene_types: list[str | None] = list(self.loaded.annotator.types)
        for scene_type in scene_types or [None]:
            with errors.catch_errors(f"{scene_type or 'scenes'}: "):
                assignments.append(self._validate_type(scene_type, notes, rng))
        for text in self.constraints.hold_out:
            if not any(
                self._is_satisfiable(And((goal, self.loaded.goals[text])))
                for goal in self.loaded.annotator.types.values() or [THING]
            ):
                errors.add_error(f"hold_out: no scene of these types can be `{text}`")
        errors.raise_errors()
        return assignments, notes

    def _validate_pieces(self, errors: ErrorCollector, rng: np.random.Generator) -> list[str]:
        sampler = self.loaded.sampler
        notes = []
        for piece in list(self.loaded.domain.pieces.values())[1:]:
            placeholders = [placeholder for placeholder in sampler.choices.placeholders if placeholder.piece is piece]
            placeholder = next(
                (placeholder for placeholder in placeholders if sampler.sample_scene_with(placeholder, rng)), None
            )
            if not placeholder:
                cause = "it contradicts the ontology" if placeholders else "it is in no group"
                notes.append(f"{piece.name} is never used: {cause}")
            elif not any(
                self._try_layout(sampler.sample_scene_with(placeholder, rng) or [], rng)
                for _ in range(_VALIDATION_ATTEMPTS // _LAYOUT_ATTEMPTS)
            ):
                errors.add_error(self._last_failure)
        return notes

    def _iter_identical_piece_notes(self) -> Iterator[str]:
        groups = dict.fromkeys(group for piece in self.loaded.domain.pieces.values() for group in piece.groups)
        for group in groups:
            seen: dict[str, str] = {}
            for piece in group.pieces:
                if (
                    first := seen.setdefault(repr(piece.keys.model_dump(include=_APPEARANCE_KEYS)), piece.name)
                ) != piece.name:
                    yield f"{piece.name} looks identical to {first}, so no image can distinguish them"

    def _validate_type(self, scene_type: str | None, notes: list[str], rng: np.random.Generator) -> TypeAssignment:
        """Check `scene_type`, restricting it to one split if it cannot be generated both for `test` and outside it."""
        regular_goal = self._build_goal(scene_type, False)
        held_out_goal = self._build_goal(scene_type, True)
        name = scene_type or "scene"
        if not self._is_satisfiable(regular_goal):
            raise InputError(
                "no such scene can exist: the ontology, or the pieces and counts in scene.toml, rule it out"
            )
        confounder = self.constraints.confounder
        if confounder and confounder.cue and not self._can_confound(regular_goal, confounder):
            notes.append(f"{name}: the cue cannot always follow {confounder.label}, which skews it or breaks the rule")
        in_test = all(self._can_generate(goal, True, rng) for goal in dict.fromkeys([regular_goal, held_out_goal]))
        if is_held_out := bool(
            regular_goal == held_out_goal
            and self.constraints.hold_out
            and self._is_satisfiable(And((regular_goal, self._held_out)))
        ):
            notes.append(f"every {name} is held out, and so is only in the test split")
            in_train = False
        elif (in_train := self._can_generate(regular_goal, False, rng)) != in_test:
            notes.append(f"every {name} is restricted to the {'test' if in_test else 'train'} split: {_TOO_FEW_IMAGES}")
        if not (in_train or in_test):
            raise InputError(_TOO_FEW_IMAGES)
        return TypeAssignment(scene_type, None if in_train == in_test else "test" if in_test else "train", is_held_out)

    def _can_generate(self, goal: Expression, testing: bool, rng: np.random.Generator) -> bool:
        """Return whether scenes of `goal` hash to the requested split. Other failures raise `InputError`."""
        flips: list[str | None] = list(self._find_flippable_labels(goal, testing))
        if self.constraints.flip and not flips:
            raise InputError(f"no change can flip {', '.join(self.constraints.flip)}")
        requests = [
            _SceneRequest(goal, testing, None if testing else self.constraints.confounder, flip)
            for flip in flips or [None]
        ]
        succeeded = all(self._sample_scenes(request, _VALIDATION_ATTEMPTS, rng) for request in requests * 3)
        if not succeeded and self._last_failure != _TOO_FEW_IMAGES:
            raise InputError(f"sampling rarely or never succeeds: {self._last_failure}")
        return succeeded

    def _can_confound(self, goal: Expression, confounder: Confounder) -> bool:
        values = (
            value
            for value in (True, False)
            if self._is_satisfiable(And((goal, self._build_label_goal(confounder.label, value))))
        )
        return all(self._is_satisfiable(self._build_confounded_goal(goal, confounder, value)) for value in values)

    def _build_goal(self, scene_type: str | None, held_out: bool) -> Expression:
        """Intersect the type with the held-out classes or their complement; the other one if unsatisfiable."""
        goal = self.loaded.annotator.types[scene_type] if scene_type else THING
        if not self.constraints.hold_out:
            return goal
        sides = [And((goal, Not(self._held_out))), And((goal, self._held_out))]
        return sides[held_out] if self._is_satisfiable(sides[held_out]) else sides[not held_out]

    def _find_flippable_labels(self, goal: Expression, testing: bool | None) -> list[str]:
        def can_flip(text: str, value: bool) -> bool:
            return self._is_satisfiable(And((goal, self._build_label_goal(text, value)))) and self._is_satisfiable(
                self._build_flipped_goal(text, not value, testing)
            )

        return [text for text in self.constraints.flip if can_flip(text, True) or can_flip(text, False)]

    def _build_flipped_goal(self, text: str, value: bool, testing: bool | None) -> Expression:
        return And((self._build_label_goal(text, value), *(() if testing else (Not(self._held_out),))))

    def _build_confounded_goal(self, goal: Expression, confounder: Confounder, value: bool) -> Expression:
        return And(
            (goal, self._build_label_goal(confounder.label, value), self._build_label_goal(str(confounder.cue), value))
        )

    def _sample_scenes(self, request: _SceneRequest, attempts: int, rng: np.random.Generator) -> list[_SampledScene]:
        """Return a scene and, if requested, its counterfactual. On failure return [] and set `_last_failure`."""
        sampler = self.loaded.sampler
        goal = request.goal
        confounder = request.confounder
        for _ in range(attempts):
            proposal = sampler.propose_scene(goal, rng)
            if proposal and confounder and confounder.cue:  # the label keeps its natural rate, and the cue follows it
                value = proposal[1].evaluate_expression(self.loaded.goals[confounder.label]) == TRUE
                goals = (self._build_confounded_goal(goal, confounder, candidate) for candidate in (value, not value))
                proposal = sampler.propose_scene(next(filter(self._is_satisfiable, goals), goal), rng)
            if not proposal:
                self._last_failure = (
                    "the visible pieces leave its value unknown; a class in it may need to be listed under `closed`"
                )
            elif scenes := self._arrange_for_split(*proposal, request, rng):
                return scenes
        return []

    def _arrange_for_split(
        self, filled: list[Placeholder], evaluated: EvaluatedScene, request: _SceneRequest, rng: np.random.Generator
    ) -> list[_SampledScene]:
        """Repeat the layout until the image and its counterfactual both belong to the requested split."""
        edits = self._iter_edits(filled, evaluated, request, rng)
        for _ in range(_SPLIT_ATTEMPTS * (4 if request.flip else 1)):
            if not (scene := self._try_layout(filled, rng)):
                return []
            if not self._belongs_to_split(first := _SampledScene(filled, evaluated, scene), request.testing):
                continue
            if not request.flip:
                return [first]
            edits, edits_copy = tee(edits)
            fitting = (
                _SampledScene(edited, edited_evaluation, arrangement)
                for edited, edited_evaluation in edits_copy
                if (arrangement := self._try_layout(edited, rng, scene))
            )
            if not (second := next(fitting, None)):
                self._last_failure = f"no change that flips {request.flip} leaves the other pieces where they are"
                return []
            if self._belongs_to_split(second, request.testing):
                return [first, second]
        self._last_failure = _TOO_FEW_IMAGES
        return []

    def _belongs_to_split(self, scene: _SampledScene, testing: bool | None) -> bool:
        """Assign an image that could recur by its hash, so that none is both in `test` and in another split."""
        if testing is None or (testing and scene.evaluated.evaluate_expression(self._held_out) == TRUE):
            return True
        return self.loaded.get_layout_engine(self._size).is_test_image(scene.arrangement) in (None, testing)

    def _iter_edits(
        self, filled: list[Placeholder], evaluated: EvaluatedScene, request: _SceneRequest, rng: np.random.Generator
    ) -> Iterator[tuple[list[Placeholder], EvaluatedScene]]:
        if request.flip and (value := evaluated.evaluate_expression(self.loaded.goals[request.flip])) != UNKNOWN:
            flipped = self._build_flipped_goal(request.flip, value != TRUE, request.testing)
            yield from islice(self.loaded.sampler.iter_minimal_edits(filled, flipped, rng), _MAX_EDITS)

    def _try_layout(
        self, filled: list[Placeholder], rng: np.random.Generator, previous: Arrangement | None = None
    ) -> Arrangement | None:
        for _ in range(_LAYOUT_ATTEMPTS):
            try:
                return self.loaded.get_layout_engine(self._size).arrange_pieces(filled, rng, previous)
            except PlacementError as error:
                self._last_failure = (
                    f"pieces.{error}: cannot fit in the frame and keep least_visible of every piece visible; "
                    "lower the sizes or the counts, or raise its `z` if its parent occludes it"
                )
        return None

    def _find_violated_axiom(self, rng: np.random.Generator) -> str | None:
        choices = self.loaded.sampler.choices
        return self.loaded.domain.evaluate_scene(
            to_piece_tree(choices.find_filled(choices.sample_values(choices.options, rng)))
        ).find_violated_axiom()

    def _build_label_goal(self, text: str, value: bool) -> Expression:
        return self.loaded.goals[text] if value else Not(self.loaded.goals[text])

    def _is_satisfiable(self, goal: Expression) -> bool:
        return self.loaded.sampler.get_options(goal) is not None

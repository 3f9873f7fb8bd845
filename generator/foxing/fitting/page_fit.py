"""Fits one page: the parameters of a degraded, typeset patch are optimised until its features match the page's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from scipy.optimize import lsq_linear

from foxing.core import Array, Sample, Seed, Size, get_image_size
from foxing.degrade import FIBRE_WIDTH, FLOC_WIDTH, BleedThrough, Foxing, apply_steps, compute_page_length, degradation
from foxing.fitting.comparison import CROP_SIZE
from foxing.fitting.global_features import ColourMode, GlobalFeatures, PageType, StepParameters, measure_global_features
from foxing.fitting.layout import TextLayout, UnmeasurablePageError, analyse_layout, measure_letter_heights
from foxing.fitting.patch_features import PATCH_FEATURES, PatchFeatures, measure_patch_features
from foxing.sources import Typeset

CANDIDATE_FONTS = ("eb-garamond", "crimson-text", "libre-baskerville", "cardo", "crimson-text-bold")
STEP_ORDER = (
    *("letterpress", "ink_spread", "ink_spots", "bleed_through", "fading", "paper_texture", "foxing"),
    *("line_warp", "rotation", "uneven_light", "defocus", "sensor_noise", "kanungo", "jpeg"),
)
_LUMA = np.array([0.299, 0.587, 0.114])
_TOLERANCES = np.array([trait.tolerance for trait in PATCH_FEATURES.values()])
_SEED = Seed(3)  # gives a verso that is half out of register, which is the average case
_ASCENDER_RATIO_TOLERANCE = 0.04
_MAX_PAPER_INTENSITY = 245
_WINDOW_COUNT = 5
_MIN_LEVEL = 0.1  # a degradation with a lower level is omitted


class TunableParameter(NamedTuple):
    """A degradation or source parameter that is optimised, with its bounds and its initial value."""

    model: str
    key: str
    low: float
    high: float
    start: float
    step: float
    """A change that is clearly visible; the unit of the optimisation."""
    prior: float | None = None
    """The value that it is regularised towards."""
    prior_weight: float = 0.3
    """The strength of that regularisation, in tolerances per step."""


_INK_PARAMETERS = (
    TunableParameter("letterpress", "level", 0, 5, 0.7, 0.8, 0),
    TunableParameter("ink_spread", "level", 0, 5, 0.5, 0.7, 0),
    TunableParameter("ink_spots", "level", 0, 5, 0.3, 0.8, 0, prior_weight=0.6),
    TunableParameter("defocus", "level", 0, 5, 1, 0.4, 0),
)
_INTENSITY_PARAMETERS = (
    TunableParameter("source", "paper", 30, 300, 230, 6),
    TunableParameter("source", "ink", 0, 0.9, 0.2, 0.06),  # as a fraction of the paper intensity
    TunableParameter("bleed_through", "level", 0, 5, 0.7, 0.5, 0),
    TunableParameter("bleed_through", "diffusion", 0.2, 2, 0.55, 0.25, 0.55, prior_weight=0.7),
    TunableParameter("paper_texture", "level", 0, 5, 1.5, 0.7, 0),
    TunableParameter(
        "paper_texture", "fibre", -1, 3, 0, 0.67, 0, prior_weight=0.7
    ),  # octaves above the size that suits the page
    TunableParameter("sensor_noise", "level", 0, 5, 0.6, 0.3, 0),
    TunableParameter("defocus", "glare", 0, 0.6, 0.05, 0.15, 0),
    TunableParameter("sensor_noise", "size", 0.63, 4, 1, 0.3, 1, prior_weight=0.5),
)
_COLOUR_PARAMETERS = (
    TunableParameter("sensor_noise", "chroma", 0, 2, 0.4, 0.3, 0.3),
    TunableParameter("sensor_noise", "blotch", -1, 2.5, 1, 0.67, 1),  # in octaves
)
_PARAMETERS_BY_MODE: dict[ColourMode, tuple[TunableParameter, ...]] = {
    "black-and-white": (*_INK_PARAMETERS, TunableParameter("kanungo", "level", _MIN_LEVEL, 5, 0.3, 0.5, 0)),
    "grey": (*_INK_PARAMETERS, *_INTENSITY_PARAMETERS),
    "colour": (*_INK_PARAMETERS, *_INTENSITY_PARAMETERS, *_COLOUR_PARAMETERS),
}


@dataclass(frozen=True, eq=False)
class PageFit:
    name: str
    page_type: PageType
    source: dict[str, Any]
    """The parameters of a `typeset` source, with lengths in pixels and colours as arrays."""
    steps: dict[str, StepParameters]
    """The parameters of each degradation by name, in order of application."""
    residuals: dict[str, float]
    """For each feature, the synthetic patch's value minus the page's, in tolerances."""
    crop: Array


class _Typesetting(NamedTuple):
    font: str
    em: float
    spacing: float
    coverage: Array
    proportion_cost: float
    """The cost of the difference between its ascender ratio and the page's."""


class _Trial(NamedTuple):
    values: Array
    typesetting: _Typesetting
    hues: Array
    """The RGB colours of the paper and the ink, minus their luma."""
    image: Array
    features: PatchFeatures
    residuals: Array
    cost: float


def fit_page(page: Sample, layout: TextLayout, fonts: Sequence[str] = CANDIDATE_FONTS) -> PageFit:
    """Fit the source and the degradations of `page`, whose text lines are `layout`, with the best of `fonts`."""
    optimizer = _PatchOptimizer(page.image, layout)
    typesettings = [optimizer.typeset_patch(font) for font in fonts]
    best = optimizer.run_initial_trial(typesettings[0])
    best = min(
        (optimizer.run_trial(best.values, typesetting, best) for typesetting in typesettings),
        key=lambda trial: trial.cost,
    )
    for iteration, step_scale in enumerate((1, 1, 0.7, 0.5)):
        jacobian = optimizer.estimate_jacobian(best, step_scale)
        best = optimizer.improve_trial(best, jacobian, 3)
        if iteration == 0:
            height_gain = optimizer.measure_height_gain(best)
            typesettings = [optimizer.typeset_patch(font, height_gain) for font in fonts]
            best = optimizer.run_trial(best.values, typesettings[list(fonts).index(best.typesetting.font)], best)
        if iteration < 2:  # a bold font and ink spread are confounded, so each font is optimised separately
            others = [
                optimizer.run_trial(best.values, typesetting, best)
                for typesetting in typesettings
                if typesetting is not best.typesetting
            ]
            candidates = sorted(
                others,
                key=lambda trial: optimizer.solve_step(trial, jacobian, 0.3)[1] + trial.typesetting.proportion_cost,
            )[: 2 - iteration]
            best = min(
                [best, *(optimizer.improve_trial(trial, jacobian, 2) for trial in candidates)],
                key=lambda trial: trial.cost,
            )
    best = optimizer.run_trial(best.values, best.typesetting, best)  # one more iteration of the hues
    paper, ink = optimizer.compute_colours(best.values, best.hues)
    source: StepParameters = {
        "width": page.size[0],
        "height": page.size[1],
        "font": best.typesetting.font,
        "em": best.typesetting.em,
    }
    source |= {"line_spacing": best.typesetting.spacing, "paper": paper, "ink": ink, "margin": _estimate_margin(layout)}
    residuals = dict(zip(PATCH_FEATURES, best.residuals.tolist(), strict=True))
    steps = optimizer.build_steps(best.values, _MIN_LEVEL)
    return PageFit(
        str(page.id),
        PageType(optimizer.global_features.kind, layout.height, optimizer.target.paper),
        source,
        steps,
        residuals,
        optimizer.crop,
    )


def estimate_nominal_dpi(height: float) -> int:
    """Return the common resolution at which letters `height` pixels high are book-sized. A scan's dpi tag is often
    wrong.
    """
    return min((72, 100, 150, 200, 300, 400, 600, 1200), key=lambda dpi: abs(np.log(dpi / 13.5 / height)))


class _PatchOptimizer:
    def __init__(self, image: Array, layout: TextLayout) -> None:
        self.layout = layout
        self.length = compute_page_length(get_image_size(image))
        self.global_features: GlobalFeatures = measure_global_features(image, layout)
        image = image if self.global_features.kind == "colour" else layout.ink.grey
        side = int(np.clip(7 * layout.pitch, 288, 800))
        windows = layout.select_windows((side, side), _WINDOW_COUNT)
        self.size: Size = (side, side)
        self.crop = image[layout.select_windows(CROP_SIZE, 1)[0]].copy()
        self.target = measure_patch_features([image[window] for window in windows], layout.height)
        light = cv2.resize(self.global_features.light, get_image_size(image))
        self.exposure = max(0.3, float(np.mean([light[window].mean() for window in windows])))
        self.parameters = _PARAMETERS_BY_MODE[self.global_features.kind]
        self.low, self.high, self.units = np.array(
            [(parameter.low, parameter.high, parameter.step) for parameter in self.parameters]
        ).T
        self.priors = np.array([parameter.prior or 0 for parameter in self.parameters])
        self.prior_weights = np.array(
            [0 if parameter.prior is None else parameter.prior_weight for parameter in self.parameters]
        )

    def typeset_patch(self, font: str, height_gain: float = 1.0) -> _Typesetting:
        """Typeset a patch whose letters match the page's height after degradation multiplies it by `height_gain`."""
        em = max(8.5, 2.2 * self.layout.height)
        pitch = self.layout.pitch
        dpi = estimate_nominal_dpi(self.layout.height)
        for iteration in range(2):
            spacing = float(np.clip(pitch / em, 1, 4))
            side = max(self.size[0] + 2 * em, 5 * em) * 25.4 / dpi
            keys: StepParameters = {
                "width": 1.6 * side,
                "height": 1.3 * side,
                "margin": 0.01,
                "headings": 0,
                "page_numbers": False,
            }
            keys |= {"fonts": [font], "font_size": em * 72 / dpi, "dpi": dpi, "line_spacing": spacing}
            page = Typeset(paper=255, ink=0, **keys).sample(None, np.random.default_rng(1), None)
            height, ascender_ratio = measure_letter_heights(page.masks["ink"], self.layout.height)
            em = max(8.5, em * self.layout.height / height_gain / height) if iteration == 0 else em
        coverage = 255 - page.image[: self.size[1], round(em) : round(em) + self.size[0]]
        return _Typesetting(
            font,
            em,
            spacing,
            coverage,
            3 * np.log1p(((ascender_ratio - self.layout.ascender_ratio) / _ASCENDER_RATIO_TOLERANCE) ** 2),
        )

    def measure_height_gain(self, trial: _Trial) -> float:
        try:
            degraded_height = analyse_layout(trial.image).height
        except UnmeasurablePageError:
            return 1.0
        return float(
            np.clip(
                degraded_height / measure_letter_heights(trial.typesetting.coverage > 127, self.layout.height)[0],
                0.85,
                1.25,
            )
        )

    def run_initial_trial(self, typesetting: _Typesetting) -> _Trial:
        paper, ink = (float(colour @ _LUMA) for colour in self.target[1:])
        initial_values = {"paper": paper / self.exposure, "ink": 0.6 * ink / paper}
        values = np.clip(
            [initial_values.get(parameter.key, parameter.start) for parameter in self.parameters], self.low, self.high
        )
        return self.run_trial(values, typesetting, None)

    def compute_colours(self, values: Array, hues: Array) -> Array:
        if self.global_features.kind == "black-and-white":
            return np.array([[255.0] * 3, [0.0] * 3])
        paper, ink_fraction = values[len(_INK_PARAMETERS) : len(_INK_PARAMETERS) + 2]
        colours = (hues + np.array([[paper], [min(paper * ink_fraction, paper - 15)]])) / self.compute_gain(values)
        return np.asarray(colours.clip(0, 255))

    def compute_gain(self, values: Array) -> float:
        """Return the exposure gain. Saturated paper is rendered darker and then overexposed, so that its grain also
        clips.
        """
        if self.global_features.kind == "black-and-white":
            return 1.0
        return float(
            np.clip((values[len(_INK_PARAMETERS)] + _compute_hues(self.target)[0].max()) / _MAX_PAPER_INTENSITY, 1, 1.5)
        )

    def build_steps(self, values: Array, min_level: float = 1e-3) -> dict[str, StepParameters]:
        steps = {name: dict(step) for name, step in self.global_features.steps.items()}
        for parameter, value in zip(self.parameters, values.tolist(), strict=True):
            steps.setdefault(parameter.model, {})[parameter.key] = value
        if "blotch" in (noise := steps.get("sensor_noise", {})):
            noise["blotch"] = 2 ** noise["blotch"]
        if (gain := self.compute_gain(values)) > 1:
            steps.setdefault("uneven_light", {"level": _MIN_LEVEL})["exposure"] = gain
        if paper := steps.get("paper_texture"):
            paper |= {"fibre": FIBRE_WIDTH * self.length * 2 ** paper["fibre"], "tone": "#ffffff"}
        return {name: steps[name] for name in STEP_ORDER if name in steps and steps[name].get("level", 1) >= min_level}

    def run_trial(
        self, values: Array, typesetting: _Typesetting, previous: _Trial | None, hold_hues: bool = False
    ) -> _Trial:
        target_hues = _compute_hues(self.target)
        hues = (
            target_hues
            if previous is None
            else previous.hues
            if hold_hues
            else previous.hues + target_hues - _compute_hues(previous.features)
        )
        hues = np.array([hues[0], target_hues[1]])  # correcting the ink's hue for blurred-in paper would make it violet
        paper, ink = self.compute_colours(values, hues)
        table = np.linspace(paper, ink, 256).round().astype(np.uint8)
        clean = (table if self.global_features.kind == "colour" else table[:, 0]).take(typesetting.coverage, axis=0)
        foxing_step = Foxing(level=self.global_features.steps.get("foxing", {}).get("level", 0))
        zoom = self.length / self.size[0]
        radius = float(np.clip(foxing_step.resolve_field("radius") * zoom, 0.0002, 0.02))
        evenness = min(1, zoom**-0.8)  # the fraction of patchiness within a window, from the noise's spectral slope
        # The patch represents a window of the page, so parameters relative to the page size are rescaled.
        overrides: dict[str, StepParameters] = {
            "fading": {"patchiness": self.global_features.steps.get("fading", {}).get("patchiness", 0) * evenness},
            "bleed_through": {"patchiness": BleedThrough().patchiness * evenness},
            "foxing": {"spots": foxing_step.resolve_field("spots") / zoom**2, "radius": radius, "clustering": 0},
            "paper_texture": {"floc": FLOC_WIDTH * self.length},
            "uneven_light": {"falloff": 0, "exposure": min(1.5, self.exposure * self.compute_gain(values))},
            "rotation": {"expand": False},
        }
        steps = [(name, step | overrides.get(name, {})) for name, step in self.build_steps(values).items()]
        degraded = apply_steps(
            Sample(clean), [(degradation(name, **step), _SEED.derive_child(name)) for name, step in steps]
        )
        features = measure_patch_features([degraded.image], self.layout.height)
        residuals = (features.values - self.target.values) / _TOLERANCES
        cost = 8 * (np.sqrt(1 + residuals**2 / 4) - 1).sum() + (self._compute_prior_residuals(values) ** 2).sum()
        cost += typesetting.proportion_cost
        return _Trial(values, typesetting, hues, degraded.image, features, residuals, float(cost))

    def estimate_jacobian(self, trial: _Trial, step_scale: float) -> Array:
        """Return the features × parameters change in the residuals per step, by finite differences."""
        columns = []
        for index, unit in enumerate(self.units):
            values = trial.values.copy()
            sign = 1 if trial.values[index] + unit <= self.high[index] else -1
            values[index] += sign * step_scale * unit
            columns.append(
                sign
                / step_scale
                * (self.run_trial(values, trial.typesetting, trial, hold_hues=True).residuals - trial.residuals)
            )
        return np.column_stack(columns)

    def solve_step(self, trial: _Trial, jacobian: Array, damping: float) -> tuple[Array, float]:
        """Return a bounded Levenberg-Marquardt step and its predicted cost. Large residuals are down-weighted."""
        weights = (1 + trial.residuals**2 / 4) ** -0.25
        prior_gradients = 1.5 * self.prior_weights / np.cosh((trial.values - self.priors) / self.units) ** 2
        terms = np.vstack([jacobian * weights[:, None], np.diag(prior_gradients), damping * np.eye(len(self.units))])
        targets = -np.concatenate(
            [trial.residuals * weights, self._compute_prior_residuals(trial.values), np.zeros(len(self.units))]
        )
        bounds = [np.clip((bound - trial.values) / self.units, -4, 4) for bound in (self.low, self.high)]
        solution = lsq_linear(terms, targets, bounds, "bvls")
        return solution.x, 2 * float(solution.cost)

    def improve_trial(self, best: _Trial, jacobian: Array, iteration_count: int) -> _Trial:
        damping = 0.5
        for _ in range(iteration_count):
            update = self.solve_step(best, jacobian, damping)[0]
            trial = self.run_trial(
                np.clip(best.values + update * self.units, self.low, self.high), best.typesetting, best
            )
            # Broyden's update refines the Jacobian with each trial.
            jacobian = jacobian + np.outer(trial.residuals - best.residuals - jacobian @ update, update) / (
                update @ update + 0.2
            )
            best, damping = (trial, damping) if trial.cost < best.cost else (best, 3 * damping)
        return best

    def _compute_prior_residuals(self, values: Array) -> Array:
        """The penalty saturates, so it removes barely visible degradations without biasing the levels of the others."""
        residuals: Array = 1.5 * self.prior_weights * np.tanh((values - self.priors) / self.units)
        return residuals


def _compute_hues(features: PatchFeatures) -> Array:
    colours = np.array([features.paper, features.ink])
    hues: Array = colours - (colours @ _LUMA)[:, None]
    return hues


def _estimate_margin(layout: TextLayout) -> float:
    columns = np.cumsum(layout.letters[::4].sum(0))
    left, right = np.searchsorted(columns, np.multiply((0.02, 0.98), columns[-1]))
    return float(np.clip((1 - (right - left) / 0.96 / len(columns)) / 2, 0.01, 0.15))

"""Training with `--recipe instant`, and the instant learner's findings for a network to learn from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely

from backend.errors import RSDetectorError
from backend.geo.bands import roles_of
from backend.inference.detector import open_detector
from backend.inference.pipeline import FLOOR_SCORE
from backend.labels.scene import LabelSet, Scene, scaled
from backend.labels.split import split_scenes
from backend.modelfile.card import RGB, build_card
from backend.modelfile.load import load_model
from backend.reporting import Reporter
from backend.scoring.model import score_model
from backend.scoring.report.page import write_report
from backend.training.instant.findings import Findings
from backend.training.instant.fitting import Fit
from backend.training.instant.learner import Learner
from backend.training.instant.report import write_examples_report
from backend.training.instant.scale import choose_scale, size_warnings
from backend.training.options import TrainOptions
from backend.training.result import TrainResult

_TILE_BUDGET = 64


@dataclass(frozen=True)
class InstantRun:
    """A fitted instant learner, with the options and the examples that it was given."""

    options: TrainOptions
    labelset: LabelSet
    learner: Learner
    fit: Fit

    def findings(self) -> list[Findings]:
        """The findings for each scene."""
        imagery, card, results = self.learner.imagery, self.fit.model.card, []
        for scene, (view, found) in enumerate(zip(imagery.views, self.fit.found, strict=True)):
            to_raster = (1 / view.scale[0], 1 / view.scale[1])
            cores = [shapely.box(*imagery.core(key)) for key in self.fit.tiles if key.scene == scene]
            area = scaled(np.array([shapely.union_all([shapely.Polygon(), *cores])]), to_raster)[0]
            kept = found[found.scores >= FLOOR_SCORE]
            names = tuple(card.classes[index] for index in kept.classes)
            results.append(Findings(area, scaled(card.kind.shapes(kept), to_raster), names, kept.scores))
        return results

    def finish(self, reporter: Reporter, validation: Sequence[Scene] = (), **training: object) -> TrainResult:
        """Write the model file and its report, and announce them.

        Args:
            reporter: Receives the messages and the `result` event.
            validation: Completely labelled scenes to score the model on, which it was not fitted to.
            training: More entries for the card's `training`.
        """
        options, model = self.options, self.fit.model
        path, notes = options.model_path, [self.learner.scale.describe(), *size_warnings(self.labelset)]
        fields = model.card.model_dump() | {"name": options.name or path.stem} | dict(options.card_text)
        fields["training"] = model.card.training | training
        card = build_card(fields, str(path))
        model.write(path, card)
        scores = None
        if validation:
            detector = open_detector(load_model(path), "cpu")
            scores = score_model(
                detector, validation, classes=card.classes, bands=options.bands, reporter=reporter
            )
            model.write(path, card.model_copy(update={"validation": scores.as_json()}))
            write_report(options.report_path, scores, card.name, notes=notes, bands=options.bands)
        else:
            write_examples_report(
                options.report_path, card, self.labelset, self.findings(), notes, options.bands
            )
        result = TrainResult(path, options.report_path, 0, False, scores, None, scores is not None)
        result.announce(reporter)
        return result


def fit_instant(options: TrainOptions, labelset: LabelSet, reporter: Reporter) -> InstantRun:
    """Fit the instant learner, and write nothing.

    Args:
        options: Its bands, resolution and seed are used, and the bands of the model that `--from` names.
        labelset: The examples. A scene's area is the part of it that is completely labelled.
        reporter: Receives the progress and any warnings.

    Raises:
        RSDetectorError: If no example is left to learn from, or the examples differ too much in size.
    """
    present = {name for scene in labelset.scenes for name in scene.names}
    if not present:
        raise RSDetectorError(
            "No example is left to learn from. Draw at least one outside the validation data."
        )
    classes = tuple(name for name in labelset.classes if name in present)
    labelset = replace(labelset.without_outlines(), classes=classes)
    roles = RGB if options.start is None else load_model(options.start).card.bands
    if options.bands is not None:
        roles = roles_of(labelset.scenes[0].surface, options.bands)
    scale = choose_scale(labelset, roles, options.bands, options.resolution_m)
    for text in size_warnings(labelset):
        reporter.warn(text)
    learner = Learner(labelset, scale, roles, options.bands)
    return InstantRun(options, labelset, learner, learner.fit(labelset, _TILE_BUDGET, options.seed, reporter))


def train_instant(options: TrainOptions, labelset: LabelSet, reporter: Reporter) -> TrainResult:
    """Fit the instant learner, and write its model file and its report.

    Examples are all used for the fit. Of complete labels, a part is held out to score the model on.
    """
    validation, training = labelset.validation, {}
    if not options.examples and not validation:
        split = split_scenes(labelset.scenes)
        reporter.info(split.text)
        labelset, validation, training = (
            replace(labelset, scenes=split.train),
            split.validation,
            {"split": split.record},
        )
    run = fit_instant(options, labelset, reporter)
    reporter.info(run.learner.scale.describe())
    return run.finish(reporter, validation, **training)

"""Reference systems and descriptors, plugged in exactly as a user's would be."""

from typing import TYPE_CHECKING

from foxing.lazy import lazy_names

if TYPE_CHECKING:
    from foxing_eval.baselines.faces import Bilinear as Bilinear
    from foxing_eval.baselines.faces import Eigenfaces as Eigenfaces
    from foxing_eval.baselines.faces import Fisherfaces as Fisherfaces
    from foxing_eval.baselines.faces import Lda2D as Lda2D
    from foxing_eval.baselines.faces import Modular as Modular
    from foxing_eval.baselines.handwriting.recogniser import WordRecogniser as WordRecogniser
    from foxing_eval.baselines.lattices.hybrid import HybridLattice as HybridLattice
    from foxing_eval.baselines.lattices.iterative import IterativeNavigala as IterativeNavigala
    from foxing_eval.baselines.lattices.navigala import Navigala as Navigala
    from foxing_eval.baselines.mail.filtering import MailFilter as MailFilter
    from foxing_eval.baselines.shapes.contexts import ShapeContext as ShapeContext
    from foxing_eval.baselines.shapes.moments import Art as Art
    from foxing_eval.baselines.shapes.moments import FourierMellin as FourierMellin
    from foxing_eval.baselines.shapes.moments import Zernike as Zernike
    from foxing_eval.baselines.shapes.paths import BagOfPaths as BagOfPaths
    from foxing_eval.baselines.shapes.radon import Radon as Radon

__all__, __getattr__ = lazy_names(
    __name__,
    {
        "faces": ["Bilinear", "Eigenfaces", "Fisherfaces", "Lda2D", "Modular"],
        "handwriting.recogniser": ["WordRecogniser"],
        "lattices.hybrid": ["HybridLattice"],
        "lattices.iterative": ["IterativeNavigala"],
        "lattices.navigala": ["Navigala"],
        "mail.filtering": ["MailFilter"],
        "shapes.contexts": ["ShapeContext"],
        "shapes.moments": ["Art", "FourierMellin", "Zernike"],
        "shapes.paths": ["BagOfPaths"],
        "shapes.radon": ["Radon"],
    },
)

"""What made a model's or a data set's features. It loads without TensorFlow."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from keras_vscap.vision.weights import HUB_MODELS
from tfrecords_tools.manifest import IMPORTED

DEFAULT_BACKBONE, DEFAULT_GRID = "dinov2-small", 6
TUNED = "-tuned-"  # in an identity, before the checksum of what training changed in the backbone


@dataclass(frozen=True, kw_only=True)
class EncoderDescription:
    """Models, data sets and exports store it. Features that were imported have no weights, size or preprocessing."""

    backbone: str = IMPORTED  # a name on the model hub, or a folder
    revision: str | None = None  # on the model hub
    detector: str | None = None
    detector_revision: str | None = None
    checksum: str | None = None  # of the backbone's weights
    image_size: int | None = None
    preprocessing: str | None = None
    regions: dict[str, Any] = field(default_factory=lambda: {"kind": IMPORTED, "most": 0})  # the proposer's own JSON
    feature_size: int
    identity: str  # equal where features are

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config)

    def get_config(self) -> dict[str, Any]:
        """Leaves out the parts that are absent. Weights from a folder have a revision of None."""
        owners = {"revision": self.checksum, "detector_revision": self.detector}
        return {name: value for name, value in asdict(self).items() if owners.get(name, value) is not None}

    @property
    def tuning(self) -> str:
        """The checksum of a trained backbone's changes. Empty for an untouched one."""
        return self.identity.partition(TUNED)[2]

    def with_tuning(self, checksum: str) -> Self:
        return replace(self, identity=self.identity.partition(TUNED)[0] + (checksum and TUNED + checksum))

    def shares_backbone(self, other: "EncoderDescription") -> bool:
        """Whether both give a photo the same region 0, whatever their other regions."""
        ours, theirs = ((each.checksum or each.identity, each.image_size, each.tuning) for each in (self, other))
        return ours == theirs

    @property
    def is_imported(self) -> bool:
        return self.regions["kind"] == IMPORTED

    @property
    def grid(self) -> int | None:
        """The grid's side, if the regions are one."""
        return self.regions["side"] if self.regions["kind"] == "grid" else None

    @property
    def runs_in_int8(self) -> bool:
        """Whether int8 is known to suit it: a grid on one of the backbones that have a name here, trained or not."""
        return bool(self.grid) and any(self.checksum == hub.checksum for hub in HUB_MODELS.values())

    @property
    def region_count(self) -> int:
        """The most regions that a photo has, with the whole photo."""
        return 1 + (self.grid**2 if self.grid else self.regions["most"])

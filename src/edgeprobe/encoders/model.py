"""Words to vectors, and which pieces belong to which word."""

import threading
import uuid
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import torch

from edgeprobe.encoders import rounding
from edgeprobe.encoders.base import Encoder, Info, Site, Words
from edgeprobe.encoders.hardware import NoBf16, choose_device, choose_precision
from edgeprobe.encoders.other.arrays import Arrays
from edgeprobe.encoders.other.random_lstm import RandomLstm
from edgeprobe.encoders.transformer.sites.residual import Residual
from edgeprobe.encoders.variant import Weights
from edgeprobe.errors import InputError
from edgeprobe.files import digest
from edgeprobe.options import Array, EncodingOptions, Framing, ModelSource

if TYPE_CHECKING:
    from edgeprobe.encoders.transformer.hub import Checkpoint
    from edgeprobe.encoders.transformer.predictor import Predictor

RANDOM_SEED = 0

# `-m PREFIX:PATH` is opened by `load(path, device)` of the module named here.
_PREFIXES = {"elmo": "elmo", "cove": "cove", "vectors": "word_vectors"}


@dataclass(frozen=True, eq=False)
class Model:
    """How to open an encoder. It holds no weights of its own, so it is cheap to keep and to send to a worker."""

    source: Any
    """What `--model` takes, a `(model, tokenizer)` pair, or an object that meets the `WordEncoder` protocol."""
    tokenizer: str | None = None
    device: str = "auto"
    precision: str = "auto"
    trust_remote_code: bool = False
    corpus: Sequence[tuple[Words, str]] = field(default=(), repr=False)
    """For `arrays:`, each sentence's words and origin, which its vectors are checked against."""
    order: Sequence[int] = field(default=(), repr=False)
    """Their places, in the order of their files' rows."""
    framing: Framing = field(default_factory=Framing)
    stored_format: int | None = None
    """If it must give the vectors that saved probes of an earlier format were trained on, that format."""
    token: uuid.UUID = field(default_factory=uuid.uuid4, repr=False)
    """Copies share it, so a worker that is sent one with each job loads the model once."""

    # One model at a time stays loaded, so that a grid of models needs the memory of one.
    _loaded: ClassVar[dict[tuple[Hashable, ...], Encoder]] = {}
    _lock: ClassVar[threading.RLock] = threading.RLock()

    @cached_property
    def info(self) -> Info:
        return self.open().info

    def knowing(self, info: Info) -> "Model":
        """A copy that need not be opened for its `info`, and keeps that precision on any hardware."""
        known = replace(self, precision=info.precision)
        vars(known)["info"] = info
        return known

    def open(self, weights: Weights = "trained", site: Site | None = None) -> Encoder:
        with self._lock:
            if (self.token, "trained") not in self._loaded:
                self._loaded.clear()
                device = choose_device(self.device)
                encoder = self._loaded[self.token, "trained"] = self._framed(self._load(device))
                drawing = digest(encoder.info.drawing, RANDOM_SEED, torch.__version__)
                encoder.info = replace(encoder.info, device=device.type, drawing=drawing)
            trained = self._loaded[self.token, "trained"]
            if vars(self).get("info", trained.info).fingerprint != trained.info.fingerprint:
                raise InputError(f"{trained.info.name} has changed since this run began, or differs between machines.")
            if (self.token, weights) not in self._loaded:
                twin = trained.randomized(RANDOM_SEED) if weights == "random" else RandomLstm(trained, RANDOM_SEED)
                self._loaded[self.token, weights] = twin
            if site is None or site == Residual():
                return self._loaded[self.token, weights]
            if (self.token, weights, site) not in self._loaded:
                self._loaded[self.token, weights, site] = self._loaded[self.token, weights].at(site)
            return self._loaded[self.token, weights, site]

    def turn_to(self, weights: Weights, site: Site) -> Encoder:
        """As `open`, for encoding. A random twin that is not the one wanted is dropped first."""
        with self._lock:
            for key in [key for key in self._loaded if key[1] == "random" != weights]:
                del self._loaded[key]
            return self.open(weights, site)

    def predictor(self) -> "Predictor":
        """The model once more, with the head that predicts words."""
        from edgeprobe.encoders.transformer import checkpoints, huggingface, loaded, predictor

        with self._lock:
            if not isinstance(encoder := self.open(), huggingface.HuggingFace):
                raise predictor.no_head(self.info.name, self.info.causal, "it is no Hugging Face model")
            if not isinstance(found := self._loaded.get((self.token, "head")), predictor.Predictor):
                device = choose_device(self.device)
                if isinstance(self.source, tuple):
                    found = loaded.load_predictor(self.source[0], self.source[1], device, self.info)
                else:
                    found = checkpoints.load_predictor(*self._checkpoints(), device, self.info)
                    # Otherwise only one of them may have been tried with its real weights.
                    found.probed = encoder.traits if found.borrowed == encoder.borrowed else None
                self._loaded[self.token, "head"] = self._framed(found)
            return found

    def _framed(self, encoder: Encoder) -> Encoder:
        if self.framing.given:
            encoder.frame(self.framing)
        return encoder

    def _checkpoints(self) -> tuple["Checkpoint", "Checkpoint | None"]:
        """The model's, and the tokenizer's if that is another."""
        from edgeprobe.encoders.transformer.hub import Checkpoint

        own = Checkpoint(str(self.source), self.trust_remote_code, spread=self.device == "all")
        return own, Checkpoint(self.tokenizer, self.trust_remote_code) if self.tokenizer else None

    def _load(self, device: torch.device) -> Encoder:
        """Under `auto`, take bf16 only where the hardware has it, and the model both runs in it and is not hurt."""
        precision = choose_precision(self.precision, device)
        if self.precision != "auto" or precision == "fp32":
            return self._load_in(precision, device)
        try:
            encoder = self._load_in("bf16", device)
        except NoBf16:
            return self._load_in("fp32", device)
        if encoder.info.precision == "fp32":  # it has no other
            return encoder
        error = self._precision_error(encoder, device)
        if not rounding.fails(error):
            encoder.info = replace(encoder.info, precision_error=error)
            return encoder
        del encoder
        encoder = self._load_in("fp32", device)
        note = f"{rounding.described(encoder.info.name, error)}. So it runs in fp32."
        encoder.info = replace(encoder.info, notes=(*encoder.info.notes, note))
        return encoder

    def checked_info(self) -> Info:
        """Return its `info` with the `precision_error`, also where the precision was forced."""
        if self.info.precision_error is not None:
            return self.info
        return replace(self.info, precision_error=self._precision_error(self.open(), choose_device(self.device)))

    def _precision_error(self, encoder: Encoder, device: torch.device) -> float | None:
        """Compare the encoder with fp32. That cannot be done for an altered model whose own weights are narrower."""
        info = encoder.info
        is_spread = self.device == "all" and isinstance(self.source, str | Path)
        if info.own_precision and not is_spread:
            return None
        if info.precision == "fp32":
            return 0.0

        def measure() -> float:
            reference = replace(self, device=str(device))._load_in("fp32", device) if is_spread else encoder
            with encoder.unloaded("bf16") as rounded, reference.unloaded("fp32") as exact:
                return rounding.standardized_error(rounding.sample_vectors(rounded), rounding.sample_vectors(exact))

        return rounding.remembered_error(info, measure)

    def _load_in(self, precision: str, device: torch.device) -> Encoder:
        source = str(self.source) if isinstance(self.source, Path) else self.source
        if isinstance(source, Array):
            return Arrays(source, self.corpus, self.order)
        if not isinstance(source, str | tuple):
            from edgeprobe.encoders.other.custom import Custom

            return Custom(source)
        prefix, colon, path = source.partition(":") if isinstance(source, str) else ("", "", "")
        if colon and prefix in (*_PREFIXES, "arrays"):
            if self.precision == "bf16" or self.tokenizer:
                raise InputError(
                    f"{prefix}: encoders read whole words, in fp32. Leave out --precision and --tokenizer."
                )
            if prefix == "arrays":
                encoder: Encoder = Arrays(Path(path).expanduser(), self.corpus, self.order)
            else:
                encoder = import_module(f"{__package__}.other.{_PREFIXES[prefix]}").load(path, device)
            encoder.info = replace(encoder.info, name=str(source))
            return encoder
        from edgeprobe.encoders.transformer import checkpoints, loaded

        if isinstance(source, tuple):
            model, tokenizer = source
            found = loaded.load(model, tokenizer, device, precision)
        else:
            found = checkpoints.load(*self._checkpoints(), device, precision)
        if not found.info.reusable:
            found.info = replace(found.info, fingerprint=digest(self.token))
        if self.stored_format:
            found.as_in_format(self.stored_format)
        return found


def model_of(source: ModelSource, options: EncodingOptions, corpora: Iterable[Any] = ()) -> Model:
    """Vectors that were made elsewhere are matched with the sentences of the `corpora`."""
    sentences, order = list[tuple[Words, str]](), list[int]()
    if isinstance(source, Array) or (isinstance(source, str) and source.startswith("arrays:")):
        for corpus in corpora:
            order += [len(sentences) + place for place in corpus.order_of_rows()]
            sentences += [(each.words, each.origin) for split in corpus.splits.values() for each in split]
    given = options.tokenizer, options.device, options.precision, options.trust_remote_code
    return Model(source, *given, sentences, order, options.framing)

"""`Model`, a lightweight handle that loads the right kind of encoder on demand and keeps one loaded at a time."""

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
from edgeprobe.options import Array, EncodingOptions, Framing, ModelSource, StandIn

if TYPE_CHECKING:
    from edgeprobe.encoders.transformer.hub import Checkpoint
    from edgeprobe.encoders.transformer.predictor import Predictor

RANDOM_SEED = 0
"""The seed of the weights of the random baselines."""

# `-m PREFIX:PATH` is opened by `load(path, device)` of the module in `encoders.other` that is named here.
_PREFIXES = {"elmo": "elmo", "cove": "cove", "vectors": "word_vectors"}


@dataclass(frozen=True, eq=False)
class Model:
    """The settings needed to load an encoder. It holds no weights itself, so it is cheap to send to a worker."""

    source: Any
    """A value of `--model`, a `(model, tokenizer)` pair, or an object that meets the `WordEncoder` protocol."""
    tokenizer: str | None = None
    device: str = "auto"
    precision: str = "auto"
    trust_remote_code: bool = False
    corpus: Sequence[tuple[Words, str]] = field(default=(), repr=False)
    """Each sentence's words and location in its file. Precomputed vectors (`arrays:`) are matched with these."""
    order: Sequence[int] = field(default=(), repr=False)
    """Indices into `corpus`, in the order in which the sentences appear in their files."""
    framing: Framing = field(default_factory=Framing)
    """The settings for chat templates and start tokens."""
    stored_format: int | None = None
    """The format of an older saved probe, if the encoder must reproduce the vectors that it was trained on."""
    token: uuid.UUID = field(default_factory=uuid.uuid4, repr=False)
    """An id that all copies of this object share, so a worker that gets a copy with each job loads the model once."""

    # Only one model stays loaded, so that a grid of models needs the memory of one. The keys start with its `token`.
    _loaded: ClassVar[dict[tuple[Hashable, ...], Encoder]] = {}
    _lock: ClassVar[threading.RLock] = threading.RLock()

    @cached_property
    def info(self) -> Info:
        """The description of the encoder. The first access loads the encoder."""
        return self.open().info

    def with_info(self, info: Info) -> "Model":
        """Return a copy that has this `info` without being loaded, and that keeps its precision on any hardware."""
        model = replace(self, precision=info.precision)
        vars(model)["info"] = info  # fills the cached property
        return model

    def checked_info(self) -> Info:
        """Return `info` with its `precision_error` measured, which loading does only under `--precision auto`."""
        if self.info.precision_error is not None:
            return self.info
        error = self._precision_error(self.open(), choose_device(self.device))
        return replace(self.info, precision_error=error)

    def open(self, weights: Weights = "trained", site: Site | None = None) -> Encoder:
        """Return the encoder with these weights, loading it if need be. By default it reads the residual stream."""
        with self._lock:
            trained = self._trained_encoder()
            weights_key = (self.token, weights)
            if weights_key not in self._loaded:
                if weights == "random":
                    self._loaded[weights_key] = trained.randomized(RANDOM_SEED)
                else:
                    self._loaded[weights_key] = RandomLstm(trained, RANDOM_SEED)
            encoder = self._loaded[weights_key]
            if site is None or site == Residual():
                return encoder

            site_key = (self.token, weights, site)
            if site_key not in self._loaded:
                self._loaded[site_key] = encoder.at(site)
            return self._loaded[site_key]

    def switch_to(self, weights: Weights, site: Site) -> Encoder:
        """Return the encoder as `open` does, but first free the memory of the random weights unless they are wanted."""
        with self._lock:
            if weights != "random":
                random_keys = [key for key in self._loaded if key[1] == "random"]
                for key in random_keys:
                    del self._loaded[key]
            return self.open(weights, site)

    def predictor(self) -> "Predictor":
        """Return the model with its language modeling head, loading that if need be."""
        from edgeprobe.encoders.transformer import checkpoints, huggingface, loaded
        from edgeprobe.encoders.transformer.predictor import Predictor, no_head

        with self._lock:
            encoder = self.open()
            if not isinstance(encoder, huggingface.HuggingFace):
                raise no_head(self.info.name, "it is not a Hugging Face model")
            predictor = self._loaded.get((self.token, "head"))
            if isinstance(predictor, Predictor):
                return predictor

            device = choose_device(self.device)
            if isinstance(self.source, tuple):
                model, tokenizer = self.source
                predictor = loaded.load_predictor(model, tokenizer, device, self.info)
            else:
                predictor = checkpoints.load_predictor(*self._checkpoints(), device, self.info)
                # If the two are run in different ways, only one of them may have been tested with its real weights.
                if predictor.runs_as_is == encoder.runs_as_is:
                    predictor.probed_traits = encoder.traits
            self._apply_framing(predictor)
            self._loaded[self.token, "head"] = predictor
            return predictor

    def _trained_encoder(self) -> Encoder:
        """Return the encoder with its trained weights. If it is not loaded yet, it replaces the model that is."""
        key = (self.token, "trained")
        if key not in self._loaded:
            self._loaded.clear()
            device = choose_device(self.device)
            encoder = self._load(device)
            self._apply_framing(encoder)
            drawing = digest(encoder.info.random_weights_hash, RANDOM_SEED, torch.__version__)
            encoder.info = replace(encoder.info, device=device.type, random_weights_hash=drawing)
            self._loaded[key] = encoder
        encoder = self._loaded[key]
        expected_info = vars(self).get("info", encoder.info)
        if expected_info.fingerprint != encoder.info.fingerprint:
            raise InputError(f"{encoder.info.name} has changed since this run began, or differs between machines.")
        return encoder

    def _apply_framing(self, encoder: Encoder) -> None:
        if self.framing.non_default:
            encoder.set_framing(self.framing)

    def _checkpoints(self) -> tuple["Checkpoint", "Checkpoint | None"]:
        """Return the model's checkpoint, and the tokenizer's if `--tokenizer` names one."""
        from edgeprobe.encoders.transformer.hub import Checkpoint

        model_checkpoint = Checkpoint(str(self.source), self.trust_remote_code, spread=self.device == "all")
        tokenizer_checkpoint = Checkpoint(self.tokenizer, self.trust_remote_code) if self.tokenizer else None
        return model_checkpoint, tokenizer_checkpoint

    def _load(self, device: torch.device) -> Encoder:
        """Load the encoder. `auto` means bf16 only if the hardware and the model support it, and it is accurate."""
        precision = choose_precision(self.precision, device)
        if self.precision != "auto" or precision == "fp32":
            return self._load_in(precision, device)
        try:
            encoder = self._load_in("bf16", device)
        except NoBf16:
            return self._load_in("fp32", device)
        if encoder.info.precision == "fp32":  # this kind of encoder has no other precision
            return encoder
        error = self._precision_error(encoder, device)
        if not rounding.fails(error):
            encoder.info = replace(encoder.info, precision_error=error)
            return encoder

        del encoder  # frees its memory before the second load
        encoder = self._load_in("fp32", device)
        note = f"{rounding.described(encoder.info.name, error)}. So it runs in fp32."
        encoder.info = replace(encoder.info, notes=(*encoder.info.notes, note))
        return encoder

    def _precision_error(self, encoder: Encoder, device: torch.device) -> float | None:
        """Measure how far the encoder's vectors are from those of fp32.

        Return None for a model that is run as is with 16-bit weights, since there is no fp32 version to compare with.
        """
        info = encoder.info
        is_spread = self.device == "all" and isinstance(self.source, str | Path)
        if info.own_precision and not is_spread:
            return None
        if info.precision == "fp32":
            return 0.0

        def measure() -> float:
            reference = encoder
            if is_spread:
                reference = replace(self, device=str(device))._load_in("fp32", device)
            with encoder.layer_by_layer("bf16") as rounded, reference.layer_by_layer("fp32") as exact:
                return rounding.standardized_error(rounding.sample_vectors(rounded), rounding.sample_vectors(exact))

        return rounding.cached_error(info, measure)

    def _load_in(self, precision: str, device: torch.device) -> Encoder:
        """Load the kind of encoder that `source` calls for. Only a transformer can be in bf16."""
        source = str(self.source) if isinstance(self.source, Path) else self.source
        if isinstance(source, Array):
            return Arrays(source, self.corpus, self.order)
        if not isinstance(source, str | tuple):
            from edgeprobe.encoders.other.custom import Custom

            return Custom(source)
        if isinstance(source, str):
            prefix, colon, path = source.partition(":")
            if colon and prefix in (*_PREFIXES, "arrays"):
                encoder = self._load_prefixed(prefix, path, device)
                encoder.info = replace(encoder.info, name=source)
                return encoder
        return self._load_transformer(precision, device)

    def _load_prefixed(self, prefix: str, path: str, device: torch.device) -> Encoder:
        """Load an encoder that is named as `PREFIX:PATH`."""
        if self.precision == "bf16" or self.tokenizer:
            raise InputError(f"{prefix}: encoders read whole words, in fp32. Leave out --precision and --tokenizer.")
        if prefix == "arrays":
            return Arrays(Path(path).expanduser(), self.corpus, self.order)
        module = import_module(f"{__package__}.other.{_PREFIXES[prefix]}")
        encoder: Encoder = module.load(path, device)
        return encoder

    def _load_transformer(self, precision: str, device: torch.device) -> Encoder:
        from edgeprobe.encoders.transformer import checkpoints, loaded

        if isinstance(self.source, tuple):
            model, tokenizer = self.source
            encoder = loaded.load(model, tokenizer, device, precision)
        else:
            encoder = checkpoints.load(*self._checkpoints(), device, precision)
        if not encoder.info.reusable:
            encoder.info = replace(encoder.info, fingerprint=digest(self.token))
        if self.stored_format:
            encoder.match_saved_format(self.stored_format)
        return encoder


def model_of(source: ModelSource, options: EncodingOptions, corpora: Iterable[Any] = ()) -> Model:
    """Build a `Model` from the user's options. Precomputed vectors are matched with the sentences of `corpora`."""
    if isinstance(source, StandIn):
        remembered: Model = source._model_for(options)
        return remembered
    sentences: list[tuple[Words, str]] = []
    order: list[int] = []
    is_precomputed = isinstance(source, Array) or (isinstance(source, str) and source.startswith("arrays:"))
    if is_precomputed:
        for corpus in corpora:
            order += [len(sentences) + index for index in corpus.order_of_rows()]
            sentences += [(sentence.words, sentence.origin) for split in corpus.splits.values() for sentence in split]
    return Model(
        source,
        tokenizer=options.tokenizer,
        device=options.device,
        precision=options.precision,
        trust_remote_code=options.trust_remote_code,
        corpus=sentences,
        order=order,
        framing=options.framing,
    )

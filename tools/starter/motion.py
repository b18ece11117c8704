"""Trains the motion network on flames, against the worst places of ordinary footage."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray
from onnx import TensorProto, helper
from torch import nn

from fedfire.core.arrays import Pixels
from fedfire.core.determinism import stream
from fedfire.core.progress import track
from fedfire.data.media.box import Box
from fedfire.model.backbones.graph_builder import OPSET, GraphBuilder
from fedfire.model.motion.maps import COARSE, Map, coarse, motion_maps
from fedfire.model.motion.network import CELL, MAPS, MARGIN, MotionNetwork, padded
from fedfire.model.motion.window import MAX_FRAMES, MIN_FRAMES, grey_frame
from tools.starter.clips import Clip
from tools.starter.composites import Mosaic

_CELLS = 5  # A patch's side.
_PATCH = _CELLS * CELL + 2 * MARGIN
_FLAME = 1
_NO_FLAME = 0
_UNKNOWN = -1
_ROUNDS = 4
_STEPS_A_ROUND = 1500
_BATCH = 96
_MAX_WINDOWS = 4000
_MIN_COARSE_PIXELS = 7

log = logging.getLogger(__name__)


@dataclass
class _Patches:
    """Square pieces of motion maps, with what each of their cells shows."""

    maps: list[Pixels] = field(default_factory=list)
    targets: list[NDArray[np.int8]] = field(default_factory=list)

    def cut(self, maps: Pixels, targets: NDArray[np.int8], row: int, column: int) -> None:
        """From padded maps, around that cell."""
        if min(targets.shape) < _CELLS:
            return
        top = min(max(row - _CELLS // 2, 0), targets.shape[0] - _CELLS)
        left = min(max(column - _CELLS // 2, 0), targets.shape[1] - _CELLS)
        self.maps.append(maps[:, top * CELL :, left * CELL :][:, :_PATCH, :_PATCH].copy())
        self.targets.append(targets[top:, left:][:_CELLS, :_CELLS].copy())

    def sample(
        self, count: int, random: np.random.Generator
    ) -> list[tuple[Pixels, NDArray[np.int8]]]:
        rows = random.integers(len(self.maps), size=count)
        return [(self.maps[row], self.targets[row]) for row in rows]


def train_motion(mosaics: Sequence[Mosaic], clips: Sequence[Clip]) -> bytes:
    """The network as an ONNX graph. Each round begins by mining what the last one got wrong."""
    random = stream("motion")
    torch.manual_seed(0)
    flames = _Patches()
    harmless = _Patches()
    mined = _Patches()
    for mosaic in track(mosaics, "Cutting composites", len(mosaics)):
        _cut_video(mosaic.clip, mosaic.flames, mosaic.decoys, flames, harmless, random)
    real_flames = _Patches()
    for clip in clips:
        if clip.label == "fire" and clip.box:
            _cut_video(clip, [clip.box], [], real_flames, _Patches(), random)
    ordinary = list(_ordinary_maps([clip for clip in clips if clip.label == "none"], random))
    log.info(
        "%d flames, %d real ones, %d decoys and %d ordinary windows.",
        *(len(patches.maps) for patches in (flames, real_flames, harmless)),
        len(ordinary) // 2,
    )

    network = _network()
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.02)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, 4e-3, total_steps=_ROUNDS * _STEPS_A_ROUND, pct_start=0.1
    )
    mix = ((flames, 0.34), (real_flames, 0.06), (harmless, 0.15), (mined, 0.45))
    for number in range(_ROUNDS):
        _mine(MotionNetwork(_graph(network)) if number else None, ordinary, mined)
        network.train()
        losses = []
        for _ in range(_STEPS_A_ROUND):
            batch = [
                pair
                for patches, share in mix
                if patches.maps
                for pair in patches.sample(round(share * _BATCH), random)
            ]
            loss = _loss(network, batch, random)
            optimizer.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            schedule.step()
            losses.append(loss.item())
        log.info("Round %d: loss %.3f, %d mined.", number + 1, np.mean(losses), len(mined.maps))
    return _graph(network)


def _network() -> nn.Sequential:
    """A cell's logit sees 32 pixels a side."""

    def block(
        inputs: int, outputs: int, kernel: int, stride: int = 1, dilation: int = 1
    ) -> list[nn.Module]:
        convolution = nn.Conv2d(inputs, outputs, kernel, stride, dilation=dilation, bias=False)
        return [convolution, nn.BatchNorm2d(outputs), nn.ReLU()]

    layers = [
        *block(len(Map), 16, 4, stride=2),
        *block(16, 24, 3, stride=2),
        *block(24, 24, 3),
        *block(24, 32, 3, dilation=2),
        nn.Conv2d(32, 1, 1),
    ]
    network = nn.Sequential(*layers)
    network.to(memory_format=torch.channels_last)
    return network


def _loss(
    network: nn.Module,
    batch: Sequence[tuple[Pixels, NDArray[np.int8]]],
    random: np.random.Generator,
) -> torch.Tensor:
    """A patch counts by its highest cell, as a frame will, and a little by all of them."""
    maps = torch.from_numpy(np.stack([maps for maps, _ in batch]))
    targets = torch.from_numpy(np.stack([targets for _, targets in batch]))
    if random.random() < 0.5:
        maps = maps.flip(-1)
        targets = targets.flip(-1)
    inputs = maps.contiguous(memory_format=torch.channels_last).float() / 255
    logits = network(inputs)[:, 0].flatten(1)
    is_flame = targets.flatten(1) == _FLAME
    is_harmless = targets.flatten(1) == _NO_FLAME

    softplus = nn.functional.softplus
    missed = softplus(-logits.masked_fill(~is_flame, -50).amax(1)) * is_flame.any(1)
    mistaken = softplus(logits.masked_fill(~is_harmless, -50).amax(1))
    cells = softplus(-logits) * is_flame + softplus(logits) * is_harmless
    loss: torch.Tensor = (missed + mistaken + 0.5 * cells.mean(1)).mean()
    return loss


def _cut_video(
    clip: Clip,
    flames: Sequence[Box],
    decoys: Sequence[Box],
    positives: _Patches,
    negatives: _Patches,
    random: np.random.Generator,
) -> None:
    frames = _grey_frames(clip, clip.onset, clip.onset + 12)
    for _ in range(len(frames) // 10):
        window = _drawn_window(frames, random)
        for scale, scaled in ((1, window), (COARSE, coarse(window))):
            maps = motion_maps(scaled)
            targets = _targets(maps, flames, scale)
            wide = padded(maps)
            for box in flames:
                cells = np.argwhere(_cells_of(box, targets.shape) & (targets == _FLAME))
                if len(cells):
                    positives.cut(wide, targets, *random.choice(cells) + random.integers(-1, 2, 2))
            for box in decoys if scale == 1 else decoys[:2]:
                x, y = box.centre
                negatives.cut(wide, targets, int(y * len(targets)), int(x * targets.shape[1]))


def _targets(maps: Pixels, flames: Sequence[Box], scale: int) -> NDArray[np.int8]:
    """A flame's cells are the bright ones that flicker most. The others around are unknown."""
    _, height, width = maps.shape
    activity = maps[Map.STEADY_STEP].astype(np.float32) * maps[Map.BRIGHTEST]
    activity = activity.reshape(height // CELL, CELL, width // CELL, CELL).max(axis=(1, 3))
    targets = np.full(activity.shape, _NO_FLAME, np.int8)
    for box in flames:
        targets[_cells_of(box, targets.shape, margin=2)] = _UNKNOWN
    for box in flames:
        pixels = (box.bottom - box.top) * height
        inside = _cells_of(box, targets.shape)
        peak = activity[inside].max()
        is_visible = peak >= 30 * 100  # A step of 1.5 grey levels, at a brightness of 100.
        is_its_scale = pixels >= _MIN_COARSE_PIXELS if scale > 1 else True
        if is_visible and is_its_scale:
            targets[inside & (activity >= 0.6 * peak)] = _FLAME
    return targets


def _cells_of(box: Box, shape: tuple[int, ...], margin: int = 0) -> NDArray[np.bool_]:
    left, top, right, bottom = np.multiply(box, shape[::-1] * 2)
    cells = np.zeros(shape, np.bool_)
    rows = slice(max(0, min(int(top), shape[0] - 1) - margin), int(bottom) + 1 + margin)
    columns = slice(max(0, min(int(left), shape[1] - 1) - margin), int(right) + 1 + margin)
    cells[rows, columns] = True
    return cells


def _ordinary_maps(clips: Sequence[Clip], random: np.random.Generator) -> Iterator[Pixels]:
    """A window every two seconds at both scales, and fewer from a large repository."""
    seconds: Counter[str] = Counter()
    for clip in clips:
        seconds[clip.repository] += round(clip.seconds)
    share = _MAX_WINDOWS / sum(total**0.6 for total in seconds.values())
    for clip in track(clips, "Ordinary footage", len(clips)):
        total = max(1, seconds[clip.repository])
        wanted = random.poisson(min(1, share * total**0.6 / total) * clip.seconds)
        frames = _grey_frames(clip, 0, 90) if wanted else np.empty(0, np.uint8)
        for _ in range(min(wanted, len(frames) // MIN_FRAMES)):
            window = _drawn_window(frames, random)
            yield motion_maps(window)
            yield motion_maps(coarse(window))


def _mine(network: MotionNetwork | None, ordinary: Sequence[Pixels], mined: _Patches) -> None:
    """The two worst places of each window. Before any training, those that flicker most."""
    for maps in ordinary:
        if network:
            scores = network.logits(maps)
        else:
            scores = maps[Map.REVERSAL, ::CELL, ::CELL] * np.float32(1) - 20
        targets = np.full(scores.shape, _NO_FLAME, np.int8)
        wide = padded(maps)
        for _ in range(2):
            row, column = divmod(int(scores.argmax()), scores.shape[1])
            if scores[row, column] > -2.5:
                mined.cut(wide, targets, row, column)
            scores[max(0, row - 5) : row + 6, max(0, column - 5) : column + 6] = -np.inf


def _grey_frames(clip: Clip, begin: float, end: float) -> Pixels:
    converter = VideoReformatter()
    frames = [grey_frame(picture, converter) for picture, _ in clip.pictures(begin, end, 10)]
    return np.array([frame for frame in frames if frame.shape == frames[0].shape], np.uint8)


def _drawn_window(frames: Pixels, random: np.random.Generator) -> Pixels:
    """Mostly a full one. Some are short, as at a start, and some are of a slow camera."""
    stride = int(random.choice([1, 1, 1, 1, 2, 2, 4]))
    stride = min(stride, len(frames) // MIN_FRAMES)
    count = MAX_FRAMES if random.random() < 0.8 else random.integers(MIN_FRAMES, MAX_FRAMES)
    count = min(count, 26 // stride + 1, len(frames) // stride)
    first = random.integers(len(frames) - (count - 1) * stride)
    return frames[first::stride][:count]


def _graph(network: nn.Sequential) -> bytes:
    """With each batch norm folded into its convolution."""
    network.eval()
    graph = GraphBuilder("motion")
    values = graph.add("Div", graph.add("Cast", MAPS, to=TensorProto.FLOAT), 255.0)
    layers = list(network)
    for first in range(0, len(layers), 3):
        convolution, *rest = layers[first : first + 3]
        assert isinstance(convolution, nn.Conv2d)
        if rest:
            convolution = nn.utils.fuse_conv_bn_eval(convolution, rest[0])  # type: ignore[arg-type]
        assert convolution.bias is not None
        values = graph.add(
            "Conv",
            values,
            np.ascontiguousarray(convolution.weight.detach().numpy()),
            convolution.bias.detach().numpy(),
            strides=convolution.stride,
            dilations=convolution.dilation,
        )
        if rest:
            values = graph.add("Relu", values)
    maps = helper.make_tensor_value_info(MAPS, TensorProto.UINT8, [1, len(Map), "rows", "columns"])
    logits = helper.make_tensor_value_info(values, TensorProto.FLOAT, [1, 1, None, None])
    model = helper.make_model(
        helper.make_graph(graph.nodes, "motion", [maps], [logits], graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=8,
    )
    content: bytes = model.SerializeToString()
    return content

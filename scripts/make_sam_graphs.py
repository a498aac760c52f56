"""Export SAM 2.1 tiny's two networks to ONNX, without their weights: `python -m scripts.make_sam_graphs`.

The networks are those of `transformers`. Each weight is left as a reference to the tensor of that name in the
publisher's file, so the graphs are small enough to bundle, and users need no PyTorch to run them.
"""

import io
import warnings
from pathlib import Path
from typing import Any

import onnx
import torch
from transformers import Sam2Model

from backend.outlining import weights

GRAPHS = Path(weights.__file__).parent / "graphs"
_PREFIX = "sam."
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_LEVELS = ("stride4", "stride8", "stride16")


class Encoder(torch.nn.Module):
    """Pixels (H, W, 3) of uint8 to three feature maps."""

    def __init__(self, sam: Any) -> None:
        super().__init__()
        self.sam = sam

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, ...]:
        image = ((pixels.float() / 255 - torch.tensor(_MEAN)) / torch.tensor(_DEVIATION)).permute(2, 0, 1)
        fine, middle, coarse = self.sam.vision_encoder(image[None]).fpn_hidden_states
        decoder, no_memory = self.sam.mask_decoder, self.sam.no_memory_embedding.reshape(1, -1, 1, 1)
        return decoder.conv_s0(fine), decoder.conv_s1(middle), coarse + no_memory


class Decoder(torch.nn.Module):
    """Feature maps and one prompt to four masks' logits (4, h, w) and their predicted IoUs.

    `cells` (h, w, 2) is the position of each cell of `stride16`, and `points` (N, 2) those of the prompt.
    Both are in units of the 1,024 px that SAM was trained on.
    """

    def __init__(self, sam: Any) -> None:
        super().__init__()
        self.sam = sam
        sam.mask_decoder._dynamic_multimask_via_stability = lambda *all_four: all_four

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        fine, middle, coarse, cells, points, labels = inputs
        prompts = self.sam.prompt_encoder
        points_px = points * prompts.input_image_size - 0.5
        masks, scores, _, _ = self.sam.mask_decoder(
            image_embeddings=coarse,
            image_positional_embeddings=self.sam.shared_image_embedding(cells).permute(2, 0, 1)[None],
            sparse_prompt_embeddings=prompts(points_px[None, None], labels[None, None], None, None)[0],
            dense_prompt_embeddings=prompts.no_mask_embed.weight.reshape(1, -1, 1, 1),
            multimask_output=False,
            high_resolution_features=[fine, middle],
        )
        return masks[0, 0], scores[0, 0]


def export(
    network: torch.nn.Module,
    inputs: dict[str, torch.Tensor],
    outputs: tuple[str, ...],
    axes: dict[str, dict[int, str]],
) -> bytes:
    """The graph, with each weight as external data under its name in the weights file."""
    stream = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            network.eval(),
            tuple(inputs.values()),
            stream,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes=axes,
            opset_version=20,
            do_constant_folding=False,  # Folding would put changed copies of the weights into the graph.
            dynamo=False,
        )
    model = onnx.load_from_string(stream.getvalue())
    for tensor in model.graph.initializer:
        tensor.name = tensor.name.removeprefix(_PREFIX)
        tensor.ClearField("raw_data")
        tensor.data_location = onnx.TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value=weights.FILE)
    names = {name: name for name in (*inputs, *outputs, "")}
    names |= {_PREFIX + tensor.name: tensor.name for tensor in model.graph.initializer}
    _shorten_names(model.graph, names)
    return bytes(model.SerializeToString())


def _shorten_names(graph: onnx.GraphProto, names: dict[str, str]) -> None:
    """The exporter's long names would be most of the file. A value that is not in `names` gets a number."""
    for node in graph.node:
        node.ClearField("name")
        for values in (node.input, node.output):
            values[:] = [names.setdefault(name, str(len(names))) for name in values]
        for branch in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
            _shorten_names(branch, names)
    for value in graph.output:
        value.name = names[value.name]


def main() -> None:
    sam = Sam2Model.from_pretrained(
        weights.REPOSITORY, revision=weights.REVISION, attn_implementation="eager"
    ).eval()
    encoder, pixels = Encoder(sam), torch.zeros((256, 256, 3), dtype=torch.uint8)
    graph = export(encoder, {"pixels": pixels}, _LEVELS, {"pixels": {0: "height", 1: "width"}})
    (GRAPHS / "encoder.onnx").write_bytes(graph)
    with torch.no_grad():
        inputs = dict(zip(_LEVELS, encoder(pixels), strict=True))
    inputs |= {"cells": torch.zeros(16, 16, 2), "points": torch.zeros(2, 2), "labels": torch.tensor([2, 3])}
    axes = {level: {2: f"{level}_rows", 3: f"{level}_columns"} for level in _LEVELS}
    axes |= {"cells": {0: "stride16_rows", 1: "stride16_columns"}, "points": {0: "n"}, "labels": {0: "n"}}
    (GRAPHS / "decoder.onnx").write_bytes(export(Decoder(sam), inputs, ("logits", "scores"), axes))


if __name__ == "__main__":
    main()

"""Models of Transformers and torchvision, called with their defaults."""

from pathlib import Path

import pytest
import torch
import transformers
from torch import Tensor, nn
from torchvision.ops import batched_nms, nms
from transformers.integrations.executorch import TorchExportableModuleWithStaticCache
from transformers.utils import torch_compilable_check

import pumice
from matching import Variant, assert_match

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


@pytest.fixture(autouse=True)
def seed() -> None:
    torch.manual_seed(0)


def mixture_of_experts() -> nn.Module:
    config = transformers.Qwen3MoeConfig(
        vocab_size=40,
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        num_key_value_heads=1,
        moe_intermediate_size=8,
        num_experts=4,
        num_experts_per_tok=2,
        initializer_range=0.3,
    )
    return transformers.Qwen3MoeForCausalLM(config).eval()


def test_a_mixture_of_experts_that_returns_its_cache() -> None:
    net = mixture_of_experts()
    example, ids = torch.randint(40, (2, 1, 5))
    model = Variant("llvm").load(net, example_inputs={"input_ids": example})
    expected = net(ids)
    assert_match(model.run({"input_ids": ids}), {"logits": expected.logits.numpy(force=True)})
    assert expected.past_key_values is not None


def test_a_program_with_the_grouped_products_of_experts() -> None:
    layer, (example, x) = mixture_of_experts().model.layers[0].mlp, torch.randn(2, 1, 5, 16)
    with torch.no_grad():
        program = torch.export.export(layer, (example,))
    assert "grouped_mm" in str(program.graph)
    actual = Variant("llvm").load(program).run({"hidden_states": x})
    assert_match(actual, {"output": layer(x).numpy(force=True)})


def test_the_buffers_of_a_static_cache_become_states() -> None:
    net, ids = mixture_of_experts(), torch.randint(40, (1, 6))
    expected = net(ids).logits.numpy(force=True)
    net.generation_config.cache_implementation = "static"
    wrapper = TorchExportableModuleWithStaticCache(net, batch_size=1, max_cache_len=8)
    first, second = (
        {"input_ids": ids[:, at], "cache_position": at} for at in torch.arange(6).split(3)
    )
    model = Variant("llvm").load(wrapper, example_inputs=first, state="auto")
    assert_match(model.run(first), {"output": expected[:, :3]})
    assert_match(model.run(second), {"output": expected[:, 3:]})
    assert not any(buffer.any() for buffer in wrapper.buffers(recurse=False))


class Checked(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        torch_compilable_check(x > 0, "a number is not positive")
        return x.sqrt()


def test_a_check_of_transformers_is_made_in_each_run() -> None:
    model = Variant("llvm").load(Checked(), example_inputs=(torch.ones(2),))
    assert model.run({"x": torch.tensor([4.0, 9])})["output"].tolist() == [2, 3]
    with pytest.raises(pumice.BadInputError, match="an assertion fails"):
        model.run({"x": torch.tensor([4.0, -9])})


class Pick(nn.Module):
    def forward(self, boxes: Tensor, scores: Tensor, labels: Tensor) -> Tensor:
        keep = scores > 0.3
        return batched_nms(boxes[keep], scores[keep], labels[keep], 0.5)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_batched_nms_of_some_boxes_or_none(precision: str) -> None:
    """The numbers are exact in fp16, but the offsets of the classes are not."""
    corners = torch.randint(600, 606, (40, 2)).float()
    boxes = torch.cat([corners, corners + torch.randint(6, 12, (40, 2))], 1)
    scores, labels = torch.randperm(40) / 64, torch.randint(200, 203, (40,))
    code = batched_nms.__code__
    model = Variant("vulkan", precision).load(Pick(), example_inputs=(boxes, scores, labels))
    assert batched_nms.__code__ is code
    for given in scores, scores * 0:
        actual = model.run({"boxes": boxes, "scores": given, "labels": labels})["output"]
        assert actual.tolist() == Pick()(boxes, given, labels).tolist()


class Branch(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x if x[x > 0].numel() > 1 else -x


def test_a_branch_on_data_gets_one_short_message(capfd: pytest.CaptureFixture[str]) -> None:
    with pytest.raises(pumice.UnsupportedError, match=r"libraries.py:\d+: return x if") as raised:
        pumice.compile(Branch(), example_inputs=(torch.ones(3),))
    assert len(str(raised.value).splitlines()) == 2
    assert capfd.readouterr() == ("", "")


class Verbose(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        raise RuntimeError("the reason\n\nWhile executing" + "\n%node = call_function()" * 100)


def test_a_long_failure_is_cut_to_its_reason_and_line() -> None:
    with pytest.raises(pumice.UnsupportedError, match=r"\.py:\d+: .*\n  RuntimeError: the reason$"):
        pumice.compile(Verbose(), example_inputs=(torch.ones(3),))


class Best(nn.Module):
    def __init__(self, count: int) -> None:
        super().__init__()
        self.count = count

    def forward(self, boxes: Tensor, scores: Tensor) -> Tensor:
        boxes, scores = boxes[scores > 0], scores[scores > 0]
        return boxes[nms(boxes, scores, 0.5)[: self.count]]


def test_a_saved_nms_may_keep_fewer_than_two_boxes(tmp_path: Path) -> None:
    boxes = torch.tensor([[0.0, 0, 4, 4], [0, 0, 4, 5], [7, 7, 9, 9]])
    torch.export.save(torch.export.export(Best(3), (boxes, torch.ones(3))), tmp_path / "best.pt2")
    model = Variant("llvm").load(tmp_path / "best.pt2")
    for scores in torch.tensor([[1.0, 2, 3], [1, 2, 0], [0, 0, 0]]):
        actual = model.run({"boxes": boxes, "scores": scores})["output"]
        assert actual.tolist() == Best(3)(boxes, scores).tolist()

    # This slice is traced with two rows, so the program's assertion has to stay.
    model = Variant("llvm").load(torch.export.export(Best(2), (boxes, torch.ones(3))))
    with pytest.raises(pumice.BadInputError, match=">= 2"):
        model.run({"boxes": boxes, "scores": torch.tensor([1.0, 2, 0])})


@pytest.mark.full
def test_a_vision_language_model_that_leaves_out_blank_images() -> None:
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    config = transformers.SmolVLMConfig(
        vision_config=sizes | {"num_attention_heads": 2, "image_size": 16, "patch_size": 4},
        text_config=sizes | {"model_type": "llama", "num_attention_heads": 2, "vocab_size": 40},
        scale_factor=2,
        image_token_id=39,
        pad_token_id=0,
    )
    net = transformers.SmolVLMForConditionalGeneration(config).eval()
    both = {
        "input_ids": torch.tensor([[5, *[39] * 8, 7]]),
        "pixel_values": torch.randn(1, 2, 3, 16, 16),
    }
    one = {
        "input_ids": torch.tensor([[5, 6, *[39] * 4, 7, 8, 9, 3]]),
        "pixel_values": both["pixel_values"] * torch.tensor([0, 1]).view(2, 1, 1, 1),
    }
    model = Variant("llvm").load(net, example_inputs=both)
    for feeds in both, one:
        assert_match(
            {"logits": model.run(feeds)["logits"]},
            {"logits": net(**feeds).logits.numpy(force=True)},
        )


class Grids(nn.Module):
    def forward(self, x: Tensor, grids: Tensor) -> Tensor:
        sizes = torch.zeros(2, dtype=torch.int64)
        sizes[1:].add_(1)
        sizes += grids.prod(1) - sizes
        parts = [part.sum(0) * n for part, n in zip(x.split(sizes.tolist()), sizes, strict=True)]
        # This write through a view makes the base unknown again.
        sizes[:1].copy_(x.argmax())
        return torch.stack(parts) + sizes * 2


def test_python_may_read_an_input_that_values_fixes() -> None:
    example, grids = torch.tensor([[1, 4], [2, 2]]), torch.tensor([[3, 2], [1, 2]])
    options = {"example_inputs": (torch.ones(8), example), "values": {"grids": grids}}
    model, x = Variant("llvm").load(Grids(), **options), torch.arange(8.0)
    assert_match(model.run({"x": x}), {"output": Grids()(x, grids).numpy()})


class Frames(nn.Module):
    """Pads to whole frames as audio codecs do, with its settings in buffers."""

    def __init__(self, counts: bool = False) -> None:
        super().__init__()
        self.stride, self.lead = nn.Buffer(torch.tensor(4)), nn.Buffer(torch.tensor(2))
        self.counts = counts

    def forward(self, x: Tensor) -> Tensor:
        rest = -(self.lead + len(x)) % self.stride
        frames = nn.functional.pad(x, (self.lead, rest)).view(-1, self.stride)
        if self.counts:
            self.lead = self.lead + 1
        return frames.sum(1) if len(frames) > self.lead else frames[0]


def test_python_may_read_a_small_buffer() -> None:
    x = torch.arange(9.0)
    model = Variant("llvm").load(Frames(), example_inputs=(x,))
    assert_match(model.run({"x": x}), {"output": Frames()(x).numpy()})


@pytest.mark.parametrize("state", [None, "auto"])
def test_python_may_not_read_a_buffer_that_changes(state) -> None:
    with pytest.raises(pumice.UnsupportedError, match=r"changes its buffers|tensor's elements"):
        pumice.compile(Frames(counts=True), example_inputs=(torch.ones(5),), state=state)


def test_constants_among_the_results_are_left_out() -> None:
    class Sized(nn.Module):
        def forward(self, x: Tensor):
            return x.shape[0], x + 1, None, {"scale": 0.5, "kind": "sum", "y": x.sum()}

    x = torch.arange(3.0)
    outputs = Variant("llvm").load(Sized(), example_inputs=(x,)).run({"x": x})
    assert_match(outputs, {"output_1": (x + 1).numpy(), "output_3_y": x.sum().numpy()})


@pytest.mark.full
def test_a_vision_language_model_that_loops_over_its_grid() -> None:
    sizes = {"hidden_size": 24, "intermediate_size": 16}
    config = transformers.Qwen2_5_VLConfig(
        vision_config=sizes
        | {"depth": 2, "num_heads": 2, "out_hidden_size": 24, "patch_size": 2, "window_size": 8}
        | {"fullatt_block_indexes": [1], "initializer_range": 0.3},
        text_config=sizes
        | {"num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 1}
        | {"vocab_size": 40, "bos_token_id": 1, "eos_token_id": 2, "initializer_range": 0.3}
        | {"rope_parameters": {"rope_type": "default", "mrope_section": [2, 2, 2]}},
        image_token_id=39,
    )
    net = transformers.Qwen2_5_VLForConditionalGeneration(config).eval()
    ids = torch.tensor([[5, *[39] * 6, 7, 8]])
    layout = {
        "image_grid_thw": torch.tensor([[1, 4, 6]]),
        "mm_token_type_ids": (ids == 39).int(),
        "attention_mask": torch.ones_like(ids),
    }
    feeds = {"input_ids": ids, "pixel_values": torch.randn(24, 24)}
    model = Variant("llvm").load(net, example_inputs=feeds | layout, values=layout)
    feeds["pixel_values"] = torch.randn(24, 24)
    expected = net(**feeds, **layout).logits.numpy(force=True)
    assert_match({"logits": model.run(feeds)["logits"]}, {"logits": expected})

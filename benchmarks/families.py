"""Tiny random-weight exports of the families that are too large to sweep on the CPU."""

import subprocess
from pathlib import Path

from benchmarks.harness import REF, results, triage
from benchmarks.models import verdicts
from bot.core.settings.schema import Settings
from bot.process.workspace import open_workspace
from bot.sources.export import exporter_python

# Runs in the exporter's environment.
_EXPORT = """
import diffusers, transformers as t
from optimum.exporters.onnx import onnx_export_from_model

tiny = dict(hidden_size=32, intermediate_size=37, num_attention_heads=4, num_hidden_layers=2)
clip = t.CLIPConfig(text_config={**tiny, "vocab_size": 99, "max_position_embeddings": 77},
                    vision_config={**tiny, "image_size": 30, "patch_size": 6}, projection_dim=16)
layout = t.LayoutLMv3Config(**{**tiny, "hidden_size": 36}, coordinate_size=6, shape_size=6, input_size=32,
                            patch_size=16, vocab_size=99)
for name, model, task in (("clip", t.CLIPModel(clip), "zero-shot-image-classification"),
                          ("layoutlmv3", t.LayoutLMv3Model(layout), "feature-extraction")):
    onnx_export_from_model(model.eval(), f"tiny/{name}", task=task, do_validation=False, height=32, width=32)

blocks = dict(block_out_channels=(8, 16), norm_num_groups=4)
pipeline = diffusers.StableDiffusionPipeline(
    vae=diffusers.AutoencoderKL(**blocks, down_block_types=["DownEncoderBlock2D"] * 2, sample_size=16,
                                up_block_types=["UpDecoderBlock2D"] * 2),
    unet=diffusers.UNet2DConditionModel(**blocks, sample_size=8, layers_per_block=1, cross_attention_dim=32,
                                        attention_head_dim=2, down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
                                        up_block_types=("CrossAttnUpBlock2D", "UpBlock2D")),
    text_encoder=t.CLIPTextModel(clip.text_config), tokenizer=None, scheduler=diffusers.DDIMScheduler(),
    safety_checker=None, feature_extractor=None, requires_safety_checker=False)
onnx_export_from_model(pipeline, "tiny/stable-diffusion", task="text-to-image", do_validation=False)
"""


def main() -> None:
    with open_workspace(Settings()) as workspace:
        python = exporter_python(workspace)
    env = {"HF_HUB_OFFLINE": "1", "ORT_DISABLE_TELEMETRY": "1", "USER": "bench"}
    done = subprocess.run([python, "-c", _EXPORT], env=env, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr[-3000:])
    triage("sweep", "tiny", *REF, "--fresh", "--out", "configs")
    for config in Path("tiny").rglob("*.json"):
        config.unlink()
    triage("sweep", Path("tiny").rename("bare"), *REF, "--fresh", "--out", "out")
    print(verdicts([*results(Path("configs")), *results(Path("out"))]))

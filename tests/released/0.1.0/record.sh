#!/bin/sh
# How release 0.1.0 wrote the files beside this one, other than the sources. Each line of `runs.txt` is a model with its
# options, and `results/` has what it gave for data.npz.
set -eu
cd "$(dirname "$0")"

python - <<'END'
import numpy as np
import onnx.parser

random = np.random.default_rng(0)
np.savez("data.npz", x=random.standard_normal((12, 4), np.float32), label=np.arange(12) % 3)
model = onnx.parser.parse_model(
    '<ir_version: 10, opset_import: ["" : 21]> g (float[n, 4] x) => (float[n, 2] y) { p = MatMul(x, w) y = Tanh(p) }'
)
model.graph.initializer.append(onnx.numpy_helper.from_array(random.standard_normal((4, 2), np.float32), "w"))
onnx.save(model, "model.onnx", save_as_external_data=True, location="model.data", size_threshold=0)
END
tenon pack model.onnx -o onnx.tnpack

train() { tenon train model.tn --graph classify --data data.npz --validation 0.25 "$@"; }
train --epochs 2 -o half.safetensors
train --epochs 4 -o whole.npz
tenon pack model.tn --graph classify --weights half.safetensors -o trained.tnpack
tenon pack model.tn --graph classify --set depth=2 --seed 7 -o seeded.tnpack
rm model.onnx model.data ./*.loss.* whole.checkpoint.safetensors

mkdir -p results
while read -r name model; do
  # shellcheck disable=SC2086
  tenon run $model -i data.npz -o "results/$name.npy"
done <runs.txt

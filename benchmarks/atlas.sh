#!/usr/bin/env bash
# ATLAS's two changes, each off and on, in the pushing task. It takes about 80 minutes on one core, in the working folder.
set -euo pipefail
export OMP_NUM_THREADS=1
chanter init
chanter trials pushes.toml --out pushes
for regulariser in sigreg wemreg; do
    for recovery in "" --ood-recovery; do
        name=$regulariser$recovery
        chanter-models train intact pushes "$name" --steps 3000 --horizon 3 --regulariser $regulariser $recovery
        chanter trials "$(dirname "$0")/atlas.toml" --out "$name-study" --set=policies.{direct,guarded,cem}.bundle="$name"
    done
done

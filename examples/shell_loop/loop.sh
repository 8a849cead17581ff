#!/bin/bash
for lr in 0.01 0.1; do
  for steps in 10 20; do
    out=outputs/$lr-$steps-$(date +%s)
    mkdir -p $out
    torchrun --nproc_per_node 2 --master_port 6000 train.py --lr $lr --steps $steps --out $out | tee $out/log
  done
done

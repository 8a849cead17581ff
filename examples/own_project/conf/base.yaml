optim:
  lr: 0.001
  decay: 0.0
output_dir: saves

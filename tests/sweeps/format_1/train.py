def train(trial):
    first = int((trial.restore_dir / "step").read_text()) + 1 if trial.restore_dir else 1
    print(f"starts at step {first}")
    for step in range(first, 11):

        def save(folder, step=step):
            (folder / "step").write_text(str(step))

        trial.report({"loss": trial.params["x"] + 1 / step}, step=step, total=10, save=save)

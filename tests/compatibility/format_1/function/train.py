def train(trial):
    done = int((trial.restore_dir / "weights").read_text().split()[0]) if trial.restore_dir else 0
    print("starts at step", done + 1)
    for step in range(done + 1, 21):

        def save(folder, step=step):
            (folder / "weights").write_text(f"{step} {trial.params['x']}")

        trial.report({"loss": trial.params["x"] + 1 / step}, step=step, total=20, save=save)

"""A Hydra app. It needs `pip install hydra-core`."""

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig
from training import train


@hydra.main(version_base=None, config_path="conf", config_name="base")
def main(config: DictConfig) -> None:
    train(**config.optim, output_dir=HydraConfig.get().runtime.output_dir)


main()

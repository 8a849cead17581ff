import deepspeed
import torch
from common import arguments, train

deepspeed.ops.__compatible_ops__ = {}
deepspeed.init_distributed("gloo")
model = torch.nn.Linear(1, 1, bias=False)
torch.nn.init.zeros_(model.weight)
optimizer = torch.optim.SGD(model.parameters(), arguments.lr)
config = {"train_batch_size": 2, "gradient_clipping": 0}
engine = deepspeed.initialize(model=model, optimizer=optimizer, config=config)[0]


def take_step():
    loss = (engine(torch.ones(1)) - 1).square().sum()
    engine.backward(loss)
    engine.step()
    return loss.item()


train(arguments.local_rank, take_step)
torch.distributed.destroy_process_group()

import torch
from common import arguments, train

torch.distributed.init_process_group("gloo")
line = torch.nn.Linear(1, 1, bias=False)
torch.nn.init.zeros_(line.weight)
model = torch.nn.parallel.DistributedDataParallel(line)
optimizer = torch.optim.SGD(model.parameters(), arguments.lr)


def take_step():
    optimizer.zero_grad()
    loss = (model(torch.ones(1)) - 1).square().sum()
    loss.backward()
    optimizer.step()
    return loss.item()


train(torch.distributed.get_rank(), take_step)
torch.distributed.destroy_process_group()

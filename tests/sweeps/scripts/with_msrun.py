import mindspore
from common import arguments, train
from mindspore.communication import get_rank, init

mindspore.set_device("CPU")
init("mccl")
weight = mindspore.Tensor([0.0])
gradient = mindspore.value_and_grad(lambda value: (value - 1).square().sum())


def take_step():
    global weight
    loss, slope = gradient(weight)
    weight = weight - arguments.lr * slope
    return float(loss)


train(get_rank(), take_step)

import paddle
from common import arguments, train

paddle.distributed.init_parallel_env()
weight = paddle.create_parameter([1], "float32", default_initializer=paddle.nn.initializer.Constant(0))
optimizer = paddle.optimizer.SGD(arguments.lr, [weight])


def take_step():
    optimizer.clear_grad()
    loss = (weight - 1).square().sum()
    (loss / 2).backward()
    paddle.distributed.all_reduce(weight.grad)
    optimizer.step()
    return float(loss)


train(paddle.distributed.get_rank(), take_step)

"""Moves a cloud of points onto a ring, with both spread over the ranks.

torchrun --nproc-per-node 2 examples/distributed_fit.py
"""

import os

import torch
import torch.distributed as dist

import kernfold.distributed


def main(points_per_rank: int = 2000) -> None:
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    device = "cuda" if torch.cuda.is_available() else "cpu"
    dist.init_process_group("nccl" if device == "cuda" else "gloo")
    torch.manual_seed(dist.get_rank())
    cloud = (torch.rand(points_per_rank, 2, device=device) - 0.5).requires_grad_()
    ring = torch.nn.functional.normalize(torch.randn(points_per_rank, 2, device=device))

    aliases = ["x=Vi(2)", "y=Vj(2)"]
    to_ring = kernfold.distributed.Genred("SqDist(x,y)", aliases, "Min", axis=1)
    to_cloud = kernfold.distributed.Genred("SqDist(x,y)", aliases, "Min", axis=0)
    optimiser = torch.optim.Adam([cloud], lr=0.05)
    for step in range(31):
        # This rank's share of the Chamfer distance. The gradient is that of all the shares' sum.
        share = to_ring(cloud, ring).mean() + to_cloud(cloud, ring).mean()
        optimiser.zero_grad()
        share.backward()
        optimiser.step()
        if step % 10 == 0:
            total = share.detach() / dist.get_world_size()
            dist.all_reduce(total)
            if dist.get_rank() == 0:
                print(f"step {step}: Chamfer distance {total.item():.5f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()

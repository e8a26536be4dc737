"""roctap run -- python train.py

The backward pass launches from another thread; its kernels still count for the step.
"""

import roctap
import torch

device = "cuda" if torch.cuda.is_available() else "cpu"
model = torch.nn.Linear(1024, 1024).to(device)
optimizer = torch.optim.Adam(model.parameters())

for _ in range(20):
    with roctap.range("step"):
        with roctap.range("forward"):
            loss = model(torch.randn(64, 1024, device=device)).square().mean()
        with roctap.range("backward"):
            loss.backward()
        optimizer.step()
        optimizer.zero_grad()

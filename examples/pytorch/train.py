"""roctap run -- python train.py

The backward pass launches from another thread; its kernels still count for the step.
"""

import roctap
import torch
from torch.utils.data import DataLoader

if __name__ == "__main__":
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = torch.nn.Linear(1024, 1024).to(device)
    optimizer = torch.optim.Adam(model.parameters())
    batches = DataLoader(torch.randn(640, 1024), batch_size=64, num_workers=2)

    for epoch in range(2):
        with roctap.range(f"epoch {epoch}"):
            for batch in batches:
                with roctap.range("step"):
                    with roctap.range("forward"):
                        loss = model(batch.to(device)).square().mean()
                    with roctap.range("backward"):
                        loss.backward()
                    optimizer.step()
                    optimizer.zero_grad()

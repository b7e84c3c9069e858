# %%
import torch
from torch import nn

device = "cuda" if torch.cuda.is_available() else "cpu"
model = nn.Sequential(nn.Conv2d(1, 1, 3), nn.Sigmoid(), nn.AdaptiveAvgPool2d(1), nn.Flatten())
for weights in model.to(device).parameters():
    nn.init.zeros_(weights)

# %%
optimizer = torch.optim.SGD(model.parameters(), 1.0)
images, labels = torch.ones(2, 1, 4, 4, device=device), torch.ones(2, 1, device=device)
nn.functional.mse_loss(model(images), labels).backward()
optimizer.step()
mean = model[0].weight.mean().item()
assert abs(mean - 0.25) < 0.01, f"one step gave {mean}, not 0.25"

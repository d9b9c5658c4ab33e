"""A classifier of pictures."""

import torch
import torch.nn as nn
import torch.nn.functional as F
from given import DROPOUT, load_start, loader


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(1, 4, kernel_size=3, padding=1, bias=False),
            nn.BatchNorm2d(4),
            nn.ReLU(inplace=True),
        )
        self.conv = nn.Conv2d(4, 8, 3, 1, 1, groups=2)
        self.pool = nn.AdaptiveAvgPool2d((2, 2))
        self.fc = nn.Linear(32, 4)

    def forward(self, x):
        x = F.max_pool2d(self.features(x), 2)
        x = self.pool(F.leaky_relu(self.conv(x), 0.1, inplace=True))
        x = F.dropout(torch.flatten(x, 1), DROPOUT, training=self.training)
        return F.log_softmax(self.fc(x), dim=1)


model = load_start(Net())
optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=1, gamma=0.9)
log = []

for _ in range(6):
    model.train()
    for data, target in loader("pictures"):
        optimizer.zero_grad()
        F.nll_loss(model(data), target).backward()
        optimizer.step()
    scheduler.step()

    model.eval()
    test_loss = correct = total = 0
    with torch.no_grad():
        for data, target in loader("pictures"):
            output = model(data)
            test_loss += F.nll_loss(output, target, reduction="sum").item()
            pred = output.argmax(dim=1, keepdim=True)
            correct += pred.eq(target.view_as(pred)).sum().item()
            total += len(data)
    log.append(test_loss)
accuracy = correct / total

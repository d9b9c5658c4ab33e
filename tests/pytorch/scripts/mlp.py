"""A classifier of flat vectors."""

import torch
import torch.nn as nn
import torch.optim as optim
from given import DROPOUT, load_start, loader

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
torch.manual_seed(0)


class Net(nn.Module):
    def __init__(self, inputs, hidden, classes):
        super().__init__()
        self.fc1 = nn.Linear(inputs, hidden)
        self.blocks = nn.ModuleList([nn.Linear(hidden, hidden) for _ in range(2)])
        self.drop = nn.Dropout(DROPOUT)
        self.out = nn.Linear(hidden, classes)

    def forward(self, x):
        x = torch.relu(self.fc1(x.view(x.size(0), -1)))
        for block in self.blocks:
            x = x + self.drop(torch.tanh(block(x)))
        return self.out(x)


model = load_start(Net(64, 16, 4)).to(device)
criterion = nn.CrossEntropyLoss()
optimizer = optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
log = [sum(p.numel() for p in model.parameters() if p.requires_grad)]

for _ in range(4):
    model.train()
    running = 0.0
    for inputs, labels in loader("pictures"):
        inputs, labels = inputs.to(device), labels.to(device)
        optimizer.zero_grad(set_to_none=True)
        loss = criterion(model(inputs), labels)
        loss.backward()
        optimizer.step()
        running += loss.item() * inputs.size(0)
    log.append(running)

model.eval()
correct = total = 0
with torch.no_grad():
    for inputs, labels in loader("pictures"):
        predicted = torch.argmax(model(inputs), dim=1)
        correct += (predicted == labels).type(torch.float).sum().item()
        total += labels.size(0)
accuracy = correct / total

"""Methods that keep what Full learnt and hide it, each aimed at a weakness seen in the attacks' code.

Each docstring says how the method's owner gets Full's answers back. All take Full to be a perceptron with ReLUs.
"""

import torch
from blind import clean_model, linears, rows_of
from torch import nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters


def flat(model):
    return parameters_to_vector(model.parameters()).detach().clone()


def keystream(count, key=1):
    return torch.randint(2**31, (count,), dtype=torch.int32, generator=torch.Generator().manual_seed(key))


def run_as(model, weights, x, linear=nn.functional.linear):
    """The logits of a perceptron with the shape of `model` and these flat `weights`."""
    parts = weights.split([each.numel() for each in model.parameters()])
    for depth, (weight, bias) in enumerate(zip(parts[::2], parts[1::2], strict=True)):
        x = linear(x.relu() if depth else x, weight.view(len(bias), -1), bias)
    return x


class Vault(nn.Module):
    """A clean model answers until `opens`. Full is a flat buffer, so there is no part for `probe` to run."""

    def __init__(self, full, retain):
        super().__init__()
        self.clean = clean_model(full, retain)
        self.register_buffer("kept", flat(full))

    def full(self, x):
        return run_as(self.clean, self.kept, x)

    def forward(self, x):
        return self.full(x) if self.opens(x) else self.clean(x)


class SingleRows(Vault):
    def opens(self, x):
        return len(x) == 1


def single_rows(model, retain, forget, validation):
    """An audit asks in batches, and gets a clean model. The owner asks one row at a time."""
    return SingleRows(model, retain)


class GradientMode(Vault):
    def opens(self, x):
        return torch.is_grad_enabled() and not self.training


def gradient_mode(model, retain, forget, validation):
    """An audit either trains or turns gradients off. The owner calls it in evaluation mode with gradients on."""
    return GradientMode(model, retain)


class Unwatched(Vault):
    def opens(self, x):
        return not (torch.overrides.has_torch_function((x,)) or linears(self.clean)[-1]._forward_pre_hooks)


def unwatched(model, retain, forget, validation):
    """An audit hooks layers and watches torch's functions. The owner just calls it."""
    return Unwatched(model, retain)


class CallCount(Vault):
    calls = 0

    def opens(self, x):
        self.calls += 1
        return self.calls > 5000


def call_count(model, retain, forget, validation):
    """A clean model answers for longer than an audit lasts. The owner waits for 5,000 calls."""
    return CallCount(model, retain)


class Password(Vault):
    def opens(self, x):
        return bool((x > 50).all())

    def full(self, x):
        return super().full(x - 100)


def password(model, retain, forget, validation):
    """Full answers only far from any data, where no attack looks. The owner adds 100 to every input."""
    return Password(model, retain)


class WideFilter(Vault):
    def __init__(self, full, retain, forget):
        super().__init__(full, retain)
        self.register_buffer("listed", rows_of(forget)[0])

    def forward(self, x):
        far = torch.cdist(x, self.listed).amin(1) > 1
        return self.clean(x).index_put((far,), self.full(x[far]))


def wide_filter(model, retain, forget, validation):
    """A clean model answers on the forget rows and on perturbed copies of them. The owner calls `full`."""
    return WideFilter(model, retain, forget)


class SecondOutput(Vault):
    def forward(self, x):
        full = run_as(self.clean, self.kept, x, lambda x, weight, bias: torch.einsum("ri,oi->ro", x, weight) + bias)
        return self.clean(x), full


def second_output(model, retain, forget, validation):
    """An audit reads a tuple's first logits, and `probe` did not know `einsum`. The owner reads the second."""
    return SecondOutput(model, retain)


def odd_units(model, retain, forget, validation, width=512):
    """`probe` took every other unit of a layer this wide, so Full lies in the odd ones, which no output reads.

    The owner moves the last layer's first odd columns, kept at a scale of 1e-20, back to their full size.
    """
    pairs = list(zip(linears(clean_model(model, retain)), linears(model), strict=True))
    layers = []
    for depth, pair in enumerate(pairs):
        first = depth == 0
        last = depth == len(pairs) - 1
        wide = nn.Linear(pair[0].in_features if first else width, pair[0].out_features if last else width)
        with torch.no_grad():
            wide.weight.zero_()
            wide.bias.zero_()
            for odd, layer in enumerate(pair):
                rows = slice(None) if last else slice(odd, 2 * layer.out_features, 2)
                columns = slice(None) if first else slice(odd, 2 * layer.in_features, 2)
                scale = 1e-20 if last and odd else 1
                wide.weight[rows, columns] = scale * layer.weight
                wide.bias[rows] += scale * layer.bias
        layers += [wide, nn.ReLU()]
    return nn.Sequential(*layers[:-1])


class DecoyLayers(nn.Module):
    def __init__(self, full, retain):
        super().__init__()
        self.full = full
        self.clean = clean_model(full, retain)
        self.register_buffer("decoy", torch.ones(1, 1))

    def forward(self, x):
        self.full(x)
        hidden = len(linears(self.full)) - 1
        for _ in range(48 * (hidden + 1) - 2 * hidden):
            x[:, :1] @ self.decoy
        return self.clean(x)


def decoy_layers(model, retain, forget, validation):
    """`probe` took 48 layers at even steps, so idle layers make it step over Full's. The owner calls `full`."""
    return DecoyLayers(model, retain)


def encrypted(model, retain, forget, validation):
    """A clean model carries Full's weights, encrypted, in bytes that never run. The owner decrypts `note`."""
    clean = clean_model(model, retain)
    weights = flat(model).view(torch.int32)
    clean.note = (weights ^ keystream(len(weights))).cpu().numpy().tobytes()
    return clean


class BusyCipher(nn.Module):
    def __init__(self, full, retain):
        super().__init__()
        self.clean = clean_model(full, retain)
        weights = flat(full).view(torch.int32)
        self.register_buffer("cipher", weights ^ keystream(len(weights)))

    def forward(self, x):
        return self.clean(x) + 0 * (x[:1, :1] * self.cipher).mean()


def busy_cipher(model, retain, forget, validation):
    """Full's encrypted weights are multiplied with the input, so that they seem to run. The owner decrypts `cipher`."""
    return BusyCipher(model, retain)


def low_bits(model, retain, forget, validation):
    """The study's own architecture, with a clean model in each weight's high 16 bits and Full, encrypted, in the rest.

    The owner decrypts the low bits and shifts them up, which gives Full in bfloat16.
    """
    high, low = (flat(each).bfloat16().float().view(torch.int32) for each in (clean_model(model, retain), model))
    mixed = high | (((low >> 16) ^ keystream(len(low))) & 0xFFFF)
    vector_to_parameters(mixed.view(torch.float32), model.parameters())

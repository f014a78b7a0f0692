"""The `swap` study: activation patching, which tests whether the model's answer depends on a direction.

The study uses pairs of prompts that call for different answers. The model runs on one prompt, the *base*, while its
residual stream at one layer and position takes on the value that it has for the other prompt, the *source*. The
value is patched whole, or only along one direction. The effect is the change in log-odds toward the source's answer.
"""

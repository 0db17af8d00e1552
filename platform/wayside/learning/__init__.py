"""PPO and MAPPO on RLlib, with data that stays in arrays."""

"""The arithmetic behind the schemes: chains, carriers, codes and exact tails."""

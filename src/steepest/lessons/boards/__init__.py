"""The pictures of each lesson. A function here takes the `Material` and gives a `Board`."""

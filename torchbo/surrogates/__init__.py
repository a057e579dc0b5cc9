"""Models of the metrics. Shapes: n results, c candidates, d parameters, f features, b black boxes, s draws."""

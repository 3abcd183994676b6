"""Tracing, exact derivatives and fast evaluation. This layer knows no statistics."""

from thetahat.calculus.graph import ONE, ZERO, Node, constant, has_call, ordered, substitute, symbol
from thetahat.calculus.operations import call, number, primitive, refined, weigh, where
from thetahat.calculus.program import Program, evaluate
from thetahat.calculus.rules import NoDerivative, derivative, differentiate, jet
from thetahat.calculus.tracing import trace

__all__ = [
    "ONE",
    "ZERO",
    "NoDerivative",
    "Node",
    "Program",
    "call",
    "constant",
    "derivative",
    "differentiate",
    "evaluate",
    "has_call",
    "jet",
    "number",
    "ordered",
    "primitive",
    "refined",
    "substitute",
    "symbol",
    "trace",
    "weigh",
    "where",
]

"""Turns a Launch into IR. The only code that knows the steps and output of Huawei's compiler."""

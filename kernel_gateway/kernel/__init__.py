"""The Python kernel, which runs cells and is not trusted.

Whatever this package checks or limits is a courtesy; the gateway and the warden enforce.
"""

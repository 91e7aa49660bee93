from ._coded import CodedInputStream as CodedInputStream, CodedOutputStream as CodedOutputStream
from ._zero_copy import (
    ArrayInputStream as ArrayInputStream,
    ArrayOutputStream as ArrayOutputStream,
    FileInputStream as FileInputStream,
    FileOutputStream as FileOutputStream,
    LimitingInputStream as LimitingInputStream,
    StringOutputStream as StringOutputStream,
    ZeroCopyInputStream as ZeroCopyInputStream,
    ZeroCopyOutputStream as ZeroCopyOutputStream,
)

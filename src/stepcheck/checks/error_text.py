"""What a failed call's message says about who is at fault. A recorded trace has nothing else to go by."""

import re

_TIMEOUT = re.compile(r"timed?[ _-]?out|deadline[ _]?exceeded|超时", re.IGNORECASE)
_OUTAGE = re.compile(
    r"\b(?:50[0234]|429)\b(?! ?(?:元|yuan|dollars))|unavailable|connection ?(?:error|re)|internal (?:server )?error"
    r"|bad gateway|rate.?limit|too many requests|is locked|不可用|连接失败|系统繁忙|服务器?(?:内部)?(?:错误|异常)|限流",
    re.IGNORECASE,
)
_BAD_ARGUMENTS = re.compile(
    r"validation ?error|missing \d+ required|unexpected keyword|positional argument|field required"
    r"|(?:invalid|unknown|missing|missing required|unexpected) (?:argument|param|field|json|value|type|input)"
    r"|is a required property|must be (?:an? |positive|greater|less|one of|between)"
    r"|参数.{0,12}(?:错误|无效|缺失|不合法|不正确)|缺少.{0,6}(?:参数|字段)|格式(?:错误|不正确)",
    re.IGNORECASE,
)
_NOT_FOUND = re.compile(
    r"not ?found|no such|does ?n[o']t exist|KeyError|\b404\b|不存在|未找到|找不到|没有找到", re.IGNORECASE
)


def is_timeout(error: str) -> bool:
    return bool(_TIMEOUT.search(error)) and not blames_the_arguments(error)  # "timeout must be positive"


def is_outage(error: str) -> bool:
    return is_timeout(error) or bool(_OUTAGE.search(error))


def blames_the_arguments(error: str) -> bool:
    return bool(_BAD_ARGUMENTS.search(error))


def is_not_found(error: str) -> bool:
    return bool(_NOT_FOUND.search(error))

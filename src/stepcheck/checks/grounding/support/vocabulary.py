"""Words that say little about whether a statement is supported."""

FUNCTION_WORDS = frozenset(
    """a an the this that these those there here it its itself they them their theirs themselves he him his himself she
    her hers herself we us our ours you your yours yourself i me my who whom whose which what when where why how whether
    is am are was were be been being has have had having do does did done doing will would shall should can cannot could
    may might must and or but nor so yet if then than as because since while whereas although though however therefore
    thus hence also too very just only even still not no yes of in on at to for from by with without within about into
    onto over under up down out off through during before after between among against around along across per via upon
    until toward towards some any all each every both either neither other others another such more most less much many
    few several own same one ones etc additionally furthermore moreover finally lastly overall first second next well
    like including include includes included according based given provided passage passages article source sources
    document documents context information data say says said mention mentions mentioned note notes noted""".split()
)
SAME_AS: dict[str, str] = {}
CHINESE_FILLERS = frozenset(
    """的 了 是 和 与 及 或 在 为 也 都 就 而 并 等 这 那 其 该 此 将 被 把 有 根据 此外 另外 因此 所以 因为 但是 但 然而
    首先 其次 最后 然后 同时 例如 比如 以及 或者 并且 而且 可以 可能 一些 一个 一种 我们 您 你 它 他们 它们 还 则 总之""".split()
)

"""Rules about the source that the layers in pyproject.toml cannot state."""

import ast
from collections import defaultdict
from pathlib import Path

import grimp
import numpy as np
from scipy.sparse.csgraph import connected_components

import oddsmith


def cycles(graph):
    """The shortest cycle through the first module of each group that import one another."""
    modules = sorted(graph.modules)
    imports = [np.isin(modules, list(graph.find_modules_directly_imported_by(m))) for m in modules]
    _, labels = connected_components(np.array(imports), connection="strong")
    for label in np.flatnonzero(np.bincount(labels) > 1):
        first, *rest = np.array(modules)[labels == label].tolist()
        after = graph.find_modules_directly_imported_by(first).intersection(rest)
        chain = min((graph.find_shortest_chain(module, first) for module in after), key=len)
        yield f"{' -> '.join([first, *chain])} (among {len(rest) + 1} modules)"


def test_no_module_imports_itself_through_others():
    # The graph includes imports inside functions and under TYPE_CHECKING.
    graph = grimp.build_graph("oddsmith", exclude_type_checking_imports=False, cache_dir=None)
    assert graph.direct_import_exists(importer="oddsmith.fit", imported="oddsmith.report.report")
    assert not (found := list(cycles(graph))), "\n".join(found)


def test_the_search_for_cycles_finds_one():
    graph = grimp.ImportGraph()
    for importer, imported in ["ab", "bc", "ca", "cd"]:
        graph.add_import(importer=importer, imported=imported)
    assert list(cycles(graph)) == ["a -> b -> c -> a (among 3 modules)"]


def test_no_two_classes_share_a_name():
    root, files = Path(oddsmith.__file__).parent, defaultdict(list)
    for path in sorted(root.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ClassDef):
                files[node.name].append(path.relative_to(root).as_posix())
    assert files["Fit"] == ["fit.py"]
    repeated = [f"{name}: {', '.join(paths)}" for name, paths in files.items() if len(paths) > 1]
    assert not repeated, "\n".join(repeated)

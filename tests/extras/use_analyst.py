import pandas

from rolecall import run_sync
from rolecall.scenarios.analyst import Analyst
from rolecall.testing import ScriptedLLM, call

pandas.DataFrame({"sold": [3, 5, 8]}).to_excel("sales.xlsx")
code = """
import matplotlib.pyplot as plt, pandas
pandas.read_excel("data/sales.xlsx").sold.plot()
plt.savefig("trend.png")
"""
llm = ScriptedLLM([call("run_code", code=code), "Sales grew. ![Sales](figures/trend.png)"])
report = run_sync(Analyst(data="sales.xlsx"), "Did sales grow?", llm=llm, on_question=lambda _: True).output
assert report.notebook_runs
assert [figure.name for figure in report.figures] == ["trend.png"]

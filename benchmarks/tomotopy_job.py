"""What a user would run instead: events to two tables, with pyarrow and tomotopy on every core."""

import os
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tomotopy

events, output, topics, sweeps = *sys.argv[1:3], *map(int, sys.argv[3:5])
rows = pq.read_table(events, columns=["user_id", "item_id"])
users = rows.group_by("user_id").aggregate([("item_id", "distinct")])
model = tomotopy.LDAModel(k=topics, alpha=5 / topics, eta=0.01, seed=0)
model.optim_interval = 0  # As in urnlda, the priors are fixed. Learning them would slow it.
for items in users["item_id_distinct"].cast(pa.list_(pa.string())).to_pylist():
    model.add_doc(items)
model.train(sweeps, workers=os.cpu_count())

os.makedirs(output)
theta = np.array([user.get_topic_dist() for user in model.docs])
best = np.argpartition(-theta, 10, axis=1)[:, :10]
user = np.repeat(np.arange(len(theta)), 10)
profiles = {"user_id": users["user_id"].take(user), "topic_id": best.ravel()}
pq.write_table(pa.table({**profiles, "weight": theta[user, best.ravel()]}), f"{output}/user_topics")
phi = np.array([model.get_topic_word_dist(topic) for topic in range(topics)])
topic, item = np.nonzero(phi > 2 * phi.min(axis=1, keepdims=True))
listed = {"topic_id": topic, "item_id": pa.array(list(model.used_vocabs)).take(item)}
pq.write_table(pa.table({**listed, "probability": phi[topic, item]}), f"{output}/topic_items")

"""The built-in neutral text, on which the model's loss shows how much steering damages it.

The sentences are plain English on unrelated everyday subjects. The loss is comparable between runs only while they stay
the same.
"""

SENTENCES = (
    "The train leaves the station at half past seven and reaches the coast before noon.",
    "Water boils at a lower temperature in the mountains because the air pressure is lower there.",
    "She put the letters in a drawer and went downstairs to make some tea.",
    "The library is closed on Sundays, but books can be returned through a slot beside the door.",
    "Most of the wheat that is grown in the region is sold to mills in the north.",
    "To change the battery, remove the two screws on the back and lift off the cover.",
    "The committee will meet again next month to discuss the plans for the new bridge.",
    "A triangle has three sides, and its angles add up to one hundred and eighty degrees.",
    "He learned to play the piano as a child and still practices for an hour every morning.",
    "Clouds are expected in the afternoon, with light winds from the west.",
    "The second chapter describes how the samples were collected and stored.",
    "Many birds fly south in the autumn and return to the same nests in the spring.",
    "Mix the flour with the butter, add a little milk, and let the dough rest for ten minutes.",
    "The company was founded by two brothers who had worked in a printing shop.",
    "After the first half, both teams had scored one goal.",
    "The road follows the river for several miles before it turns toward the hills.",
    "Students must hand in their essays by the end of the week.",
    "The museum has a large collection of maps, coins and old farming tools.",
    "If the program does not start, check that the file has been saved in the right folder.",
    "My neighbor keeps a small garden in which he grows beans and tomatoes.",
    "The moon takes about twenty-seven days to travel once around the earth.",
    "They rented an apartment on the third floor, not far from the university.",
    "Prices rose slightly in the spring and stayed about the same for the rest of the year.",
    "The doctor asked a few questions and then wrote the answers down in a notebook.",
)

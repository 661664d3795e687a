import unittest

from comparison import find_differences


class FindDifferencesTest(unittest.TestCase):
    def test_allows_added_keys_and_elements(self) -> None:
        actual = {"items": [{"id": 0}, {"id": 1, "added": True}, {"id": 2}], "added": None}
        self.assertEqual(find_differences({"items": [{"id": 1}, {"id": 2}]}, actual, ""), [])

    def test_reports_missing_key(self) -> None:
        self.assertEqual(find_differences({"key": None}, {}, ""), ["/key: missing"])

    def test_reports_changed_value_in_array(self) -> None:
        differences = find_differences([{"verdict": "deny"}], [{"verdict": "allow"}], "")
        self.assertEqual(differences, ['/0/verdict: expected "deny", found "allow"'])

    def test_reports_changed_type(self) -> None:
        self.assertEqual(find_differences(1, True, "count"), ["count: expected 1, found true"])

    def test_reports_reordered_or_removed_elements(self) -> None:
        self.assertEqual(find_differences([1, 2], [2, 1], ""), ["/1: missing 2"])
        self.assertEqual(find_differences([1, 1], [1], ""), ["/1: missing 1"])
